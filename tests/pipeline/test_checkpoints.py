import pytest
from hypothesis import given
from hypothesis import strategies as st

from lagrules.agents.state.checkpoints import CHUNK_BYTES, Checkpoints, DamagedCheckpointError, restore

states = st.dictionaries(st.sampled_from("abc"), st.binary(max_size=2), min_size=1)


def write(table, chunks):
    for key, chunk in chunks:
        table.pop(key) if chunk is None else table.update({key: chunk})


@given(st.lists(st.tuples(states, st.none() | st.integers(0, 5)), max_size=12))
def test_a_crash_at_any_point_of_a_write_leaves_the_committed_checkpoint_whole(steps):
    table, manifest, committed = {"other/chunk": b"x"}, {}, {}
    checkpoints = Checkpoints("g", manifest, table)
    for parts, crash_after in steps:
        planned, chunks = checkpoints.plan(parts)
        assert not chunks or chunks[-1][1] is not None
        write(table, chunks[:crash_after])
        assert restore(manifest, table) == committed
        if crash_after is None:
            manifest, committed = planned, parts
            assert restore(manifest, table) == committed
            assert not chunks or len(table) <= 1 + 2 * 4
        else:
            checkpoints = Checkpoints("g", manifest, table)
    assert "other/chunk" in table


def test_only_changed_chunks_are_written():
    table, big = {}, bytes(3 * CHUNK_BYTES)
    checkpoints = Checkpoints("g", {}, table)
    write(table, checkpoints.plan({"big": big, "small": b"1"})[1])
    manifest, chunks = checkpoints.plan({"big": big + b"!", "small": b"1"})
    assert [chunk for _, chunk in chunks] == [b"!"]
    write(table, chunks)
    assert Checkpoints("g", manifest, table).plan({"big": big + b"!", "small": b"1"})[1] == []


def test_a_manifest_stays_short_however_many_parts_come_and_go():
    table, sizes = {}, []
    checkpoints = Checkpoints("g", {}, table)
    for commit in range(600):
        parts = {f"run/{n}": b"%d" % n for n in range(commit // 10, commit // 10 + 300)} | {"head": b"%d" % commit}
        manifest, chunks = checkpoints.plan(parts)
        write(table, chunks)
        sizes.append(len(manifest))
        if commit % 50 == 7:
            assert restore(manifest, table) == parts
    assert max(sizes) < 20
    assert len(table) < 310


@pytest.mark.parametrize("part", ["a", "index"])
def test_damage_is_noticed_and_written_over(part):
    table = {}
    manifest, chunks = Checkpoints("g", {}, table).plan({"a": b"state"})
    write(table, chunks)
    table[next(key for key, _ in chunks if f"/{part}/" in key)] = b"stale"
    with pytest.raises(DamagedCheckpointError, match="damaged"):
        restore(manifest, table)
    manifest, chunks = Checkpoints("g", manifest, table, intact=False).plan({"a": b"state"})
    write(table, chunks)
    assert restore(manifest, table) == {"a": b"state"}
