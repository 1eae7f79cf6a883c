# The linters of .ci/run, each over the whole project. They come from the active environment.
repos:
  - repo: local
    hooks:
      - &linter
        id: ruff-check
        name: ruff check
        entry: ruff check .
        language: system
        pass_filenames: false
        always_run: true
      - {<<: *linter, id: ruff-format, name: ruff format, entry: ruff format --check .}
      - {<<: *linter, id: mypy, name: mypy, entry: mypy}
      - {<<: *linter, id: lint-imports, name: lint-imports, entry: lint-imports}
