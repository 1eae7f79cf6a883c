"""A user's Python file with the modules and data beside it: found, packed and imported."""

import ast
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from harness.core.errors import InputError, suggest
from harness.core.files import existing_path, read_bytes
from harness.core.python_modules import forget_users_modules
from harness.core.shipped import Located
from harness.scenario.files import FILE_LIMIT_MB, FileKey, Packed


def split_reference(reference: str) -> tuple[str, str]:
    """The file and the name in `file.py:Name`."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(f"expected FILE.py:NAME, as in indi.py:Indi, but found '{reference}'")
    return file, name


class PythonKey(FileKey):
    """A key whose value is `file.py:Name`."""

    def resolve(self, reference: str, base: Path) -> str:
        file, name = split_reference(reference)
        if (path := existing_path(file, base)) is None:
            raise InputError(f"there is no file '{file}' in {base.resolve()}")
        return Located(f"{path.resolve()}:{name}")

    def pack(self, reference: str) -> Packed:
        """The file, and all in or below its folder that it imports or names in a string."""
        file, name = split_reference(reference)
        folder, files, waiting = Path(file).parent, {}, [Path(Path(file).name)]
        while waiting:
            path = waiting.pop()
            if path.as_posix() not in files:
                content = files[path.as_posix()] = read_bytes(folder / path, FILE_LIMIT_MB)
                if path.suffix == ".py":
                    tree = parsed(content, folder / path)
                    waiting += (each for each in _mentioned(tree, path) if _is_in(folder, each))
        return Packed(f"{Path(file).name}:{name}", files)


def parsed(source: bytes, path: Path) -> ast.Module:
    try:
        return ast.parse(source, path)
    except SyntaxError as error:
        raise InputError(f"{path}:{error.lineno}: not valid Python: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid Python: {error}") from None


def check_defines(reference: str, sources: Packed, what: str) -> None:
    """Refuse, without running it, a file that lacks the name after its colon."""
    file, name = split_reference(reference)
    defined = _names_in(parsed(sources.files[Path(file).name], Path(file)))
    if not {name, "*"} & defined:
        raise InputError(f"{file} has no {what} '{name}'; {suggest(name, defined)}")


def _names_in(module: ast.Module) -> set[str]:
    """Those that a module may bind to a class."""
    names = set()
    for node in ast.walk(module):
        if isinstance(node, ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.ImportFrom):
            names |= {alias.asname or alias.name for alias in node.names}
    for node in module.body:
        if isinstance(node, ast.FunctionDef):
            names.add(node.name)
        else:
            stores = (n for n in ast.walk(node) if isinstance(getattr(n, "ctx", 0), ast.Store))
            names |= set() if isinstance(node, ast.ClassDef) else set(map(ast.unparse, stores))
    return names


def _mentioned(tree: ast.Module, file: Path) -> Iterator[Path]:
    """Every path that a module may mean, from the folder of the first file."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(Path(), alias.name)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(file.parents):
            package = file.parents[node.level - 1] if node.level else Path()
            for alias in node.names:
                yield from _module_files(package, f"{node.module or ''}.{alias.name}")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from (Path(node.value), file.parent / node.value)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            for argument in node.args[:1]:
                yield from _module_files(Path(), str(getattr(argument, "value", "")))


def _module_files(package: Path, dotted: str) -> Iterator[Path]:
    for part in filter(None, dotted.split(".")):
        yield from (package / f"{part}.py", package / part / "__init__.py")
        package /= part


def _is_in(folder: Path, path: Path) -> bool:
    with suppress(OSError, ValueError):  # most strings are no paths at all
        return not path.is_absolute() and ".." not in path.parts and (folder / path).is_file()
    return False


class _Importer(MetaPathFinder, SourceLoader):  # type: ignore[misc]  # the stubs disagree
    """Imports the bytes that were hashed, whatever has since become of the files."""

    def __init__(self, folder: Path, sources: Packed) -> None:
        self._folder = folder
        self._sources = {str(folder / name): content for name, content in sources.files.items()}
        self.files: dict[str, str] = {}  # of the modules that it found, by their names

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        stem = self._folder.joinpath(*name.split("."))
        for file in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
            if str(file) in self._sources:
                return self.spec(name, file)
        if any(stem in Path(file).parents and file.endswith(".py") for file in self._sources):
            self.files[name] = str(stem)
            return ModuleSpec(name, None, is_package=True)  # a folder with no __init__.py
        return None

    def spec(self, name: str, file: Path) -> ModuleSpec:
        self.files[name] = str(file)
        spec = spec_from_file_location(name, file, loader=self)
        assert spec is not None
        return spec

    def get_filename(self, fullname: str) -> str:
        return self.files[fullname]

    def get_data(self, path: str) -> bytes:
        return self._sources[path]


def import_afresh(folder: Path, sources: Packed) -> object:
    """Run the file and give what its reference names. Nothing is left of any earlier import."""
    for earlier in [finder for finder in sys.meta_path if isinstance(finder, _Importer)]:
        sys.meta_path.remove(earlier)
        for module in earlier.files:
            sys.modules.pop(module, None)
    forget_users_modules()
    file, name = split_reference(sources.reference)
    importer, stem = _Importer(folder, sources), Path(file).stem
    sys.meta_path.insert(0, importer)
    # A file such as `signal.py` must not take the place of the module that the harness uses.
    spec = importer.spec(f"user_{stem}" if stem in sys.modules else stem, folder / file)
    main = sys.modules[spec.name] = module_from_spec(spec)
    importer.exec_module(main)
    return getattr(main, name)
