"""What only ROOT files have: cycles, friends, packed and padded arrays, and URLs."""

import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot

import trackfit as tf

TREES = Path(__file__).parent / "made_by_root" / "trees.root"
X = 10 * np.arange(4)[:, None] + np.arange(3) + 0.25


def assert_hits(hits, x=X):
    assert ak.num(hits).tolist() == [3] * 4
    for axis, shift in [("x", 0), ("y", 100), ("z", -200)]:
        np.testing.assert_allclose(hits[axis].to_numpy(), x + shift, atol=0.01)


@pytest.mark.parametrize(
    "tree",
    ["cycles;1", "near_friend", "far_friend", "annotated", "annotated_with_friend", "packed", "packed_and_padded"],
)
def test_trees_that_root_wrote(tree):
    assert_hits(tf.read_hits(TREES, tree=tree))
    assert_hits(ak.concatenate(list(tf.iterate(f"{TREES}:{tree}", step_size=3))))


def test_the_latest_cycle_is_the_default_and_a_missing_one_is_refused():
    assert_hits(tf.read_hits(TREES, tree="cycles"), X + 1000)
    with pytest.raises(tf.TrackfitError, match='no tree "cycles;3"'):
        tf.read_hits(TREES, tree="cycles;3")


def test_a_lost_friend_does_not_merge_events(tmp_path):
    path = shutil.copy(TREES, tmp_path)
    with pytest.raises(tf.TrackfitError, match=r'friend "numbers" in friend\.root cannot be joined'):
        tf.read_hits(path, tree="far_friend")
    assert ak.num(tf.read_hits(path, tree="far_friend", columns={"event": None})).tolist() == [12]


def test_a_friend_with_an_index_is_not_joined_by_entry():
    with pytest.raises(tf.TrackfitError, match=r'friend "indexed" .* cannot be joined \(its entries are not'):
        tf.read_hits(TREES, tree="indexed_friend")


def padded(path, filler=0.0, **others):
    x = np.pad(X, [(0, 0), (0, 5)], constant_values=np.nan)
    arrays = {f"hit_{axis}": np.nan_to_num(x + s, nan=filler) for axis, s in [("x", 0), ("y", 100), ("z", -200)]}
    with uproot.recreate(path) as file:
        file.mktree("t", arrays | {name: np.full(4, count) for name, count in others.items()})
    return path


@pytest.mark.parametrize("count", ["nhits", "nHit", "hit_n", "NumberOfHits", "n"])
def test_padding_is_cut_off_by_its_count(tmp_path, count):
    assert_hits(tf.read_hits(padded(tmp_path / "a.root", **{count: 3, "ntracks": 1})))


@pytest.mark.parametrize("filler", [0.0, -999.0])
def test_padding_with_no_known_count_is_refused(tmp_path, filler):
    path = padded(tmp_path / "a.root", filler, filled=3, channels=9)
    with pytest.raises(tf.TrackfitError, match=f"entry 0, row 7: x, y and z are all {filler:g}.*n_hits"):
        tf.read_hits(path)
    with pytest.raises(tf.TrackfitError, match='"channels" counts 9 hits, but "hit_x" holds 8'):
        tf.read_hits(path, columns={"n_hits": "channels"})
    assert_hits(tf.read_hits(path, columns={"n_hits": "filled"}))
    assert ak.num(tf.read_hits(path, columns={"n_hits": None})).tolist() == [8] * 4


class Ranges(BaseHTTPRequestHandler):
    """Serves the files that ROOT made, one range of bytes at a time, as most servers do."""

    def do_GET(self):
        path = TREES.with_name(self.path.partition("?")[0].lstrip("/"))
        if not path.is_file():
            return self.send_error(404)
        content = path.read_bytes()
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        part = content[int(wanted[1]) : int(wanted[2]) + 1] if wanted else content
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(part)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def test_a_url(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert_hits(tf.read_hits(f"{url}/trees.root:far_friend"))
            assert_hits(next(tf.iterate(f"{url}/trees.root?token=1", tree="packed")))
            with pytest.raises(tf.TrackfitError, match=r"other\.root cannot be seen"):
                tf.read_hits(f"{url}/other.root")
            with pytest.raises(tf.TrackfitError, match="only ROOT files are read from URLs"):
                tf.read_hits(f"{url}/hits.csv")
        finally:
            server.shutdown()
