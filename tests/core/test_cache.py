import pytest

from harness.core import compiled
from harness.core.numba_internals import compile_cached


@pytest.fixture
def load(tmp_path):
    """Makes the kernel anew, as a new process does."""

    def load(folder, factor=2):
        (source := tmp_path / "scale.py").write_text(f"def scale(x): return {factor} * x")
        module = {"__name__": __name__}
        exec(compile(source.read_text(), str(source), "exec"), module)
        return compile_cached(module["scale"], tmp_path / folder)

    return load


def test_a_file_has_the_same_name_whatever_was_compiled_before_it(load, tmp_path):
    """Or two processes that share a cache could store different code under one name."""
    load("one")(1), load("other")(1.5)
    [whole], [real] = ((tmp_path / folder).iterdir() for folder in ("one", "other"))
    real.rename(whole.with_name(real.name))
    both = load("one")
    assert (both(1), both(1.5)) == (2, 3) and len(both.stats.cache_hits) == 2
    assert load("one", factor=3)(1) == 3


def test_a_cache_that_cannot_be_written_is_not_replaced_by_another(load, tmp_path):
    """In any other folder, a kernel would outlive a change to the stages that it holds."""
    (tmp_path / "file").touch()
    assert load("file/cache")(1) == 2
    assert not list(tmp_path.rglob("*.nbc"))


def test_the_digest_covers_the_compiler(monkeypatch):
    read, source = [], compiled._source
    monkeypatch.setattr(compiled, "_source", lambda name: read.append(name) or source(name))
    compiled.source_digest.__wrapped__("harness.core.compiled")
    assert "harness.core.numba_internals.lowering" in read
