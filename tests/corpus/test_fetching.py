"""Tables of public sites. The real clients talk to a stand-in on loopback, and no other host can be reached."""

import gzip
import hashlib
import io
import json
import os
import socket
import tarfile
import threading
import warnings
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import yaml

from lprm import extras
from lprm.corpus.shards.folder import Shards
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources import sites
from lprm.corpus.sources.config import Source, load_corpus
from lprm.corpus.sources.download import Fetcher
from lprm.corpus.sources.resolve import resolve_sources
from lprm.errors import LprmError, LprmWarning

TABLE = pd.DataFrame({"x": np.arange(60), "leak": np.arange(60) * 2 + 1, "y": np.arange(60) + 0.5})


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.send_error(403)

    def do_GET(self):
        self.server.log.append((self.path, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
        if (page := self.server.pages.get(self.path)) is None:
            return self.send_error(404)
        body = json.dumps(page).encode() if isinstance(page, dict) else page
        self.send_response(200)
        self.send_header("Content-Type", "application/json" if isinstance(page, dict) else "application/octet-stream")
        self.send_header("Content-Length", str(len(body) + self.server.withheld))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


@pytest.fixture(autouse=True)
def site(monkeypatch, tmp_path):
    """Every site's address leads here. The home folder, with its caches and Kaggle's key, is an empty one."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url, server.pages, server.log, server.withheld = f"http://127.0.0.1:{server.server_port}", {}, [], 0
    threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
    for name in list(os.environ):
        if name.startswith("KAGGLE") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name, value in {"HOME": tmp_path, "KAGGLE_CONFIG_DIR": tmp_path, "LPRM_CACHE": tmp_path / "cache"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("no_proxy", "*")
    resolve = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"The test asked for {host}.")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    point(monkeypatch, server.server_port)
    yield server
    server.shutdown()
    server.server_close()


def point(monkeypatch, port):
    for name, known in sites.SITES.items():
        monkeypatch.setattr(known, "address", f"http://127.0.0.1:{port}/{name}/")


def client(module):
    return pytest.importorskip(module, reason=f"needs {module}, of the sources extra")


def rows(frame, separator=","):
    return frame.to_csv(index=False, header=False, sep=separator)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def keel(frame):
    head = "".join(f"@attribute {name} real [0.0, 200.0]\r\n" for name in frame)
    return zipped({"t.dat": f"@relation t\r\n{head}@inputs x, leak\r\n@outputs y\r\n@data\r\n{rows(frame)}"})


def fetched(fetch, **keys):
    frame = pd.read_parquet(Fetcher().file(Source(fetch=fetch, target="y", **keys)))
    return frame.sort_values("x", key=pd.to_numeric, ignore_index=True)


def corpus_file(folder, *tables, **keys):
    (folder / "corpus.yaml").write_text(yaml.safe_dump({"tables": list(tables), **keys}))
    return folder / "corpus.yaml"


def test_lprm101_has_its_tables_roles_and_twins():
    tables = {source.name: source for source in load_corpus("lprm101")}
    known = [source for source in tables.values() if "target" in source.model_fields_set]
    assert len(tables) == 101 and Counter(source.role for source in known) == {"pretrain": 70, "held_out": 21}
    assert all(source.max_rows == 20_000 and source.target not in source.drop for source in tables.values())
    assert all(source.name in tables[twin].twins for source in known for twin in source.twins)
    assert tables["Wind"].twins == ["503_wind"] and not any(s.twins for s in known if s.role == "held_out")


def test_uci(site, monkeypatch):
    monkeypatch.setattr(client("ucimlrepo").fetch, "API_BASE_URL", f"{site.url}/api")
    variables = [{"name": name, "role": role} for name, role in zip(TABLE, ["Feature", "Other", "Target"], strict=True)]
    about = {"name": "T", "variables": variables, "additional_info": None, "intro_paper": None}
    site.pages["/api?id=7"] = {"status": 200, "data": about | {"data_url": f"{site.url}/data.csv"}}
    site.pages["/api?id=8"] = {"status": 200, "data": about | {"data_url": None}}
    site.pages["/data.csv"] = TABLE.to_csv(index=False).encode()
    pd.testing.assert_frame_equal(fetched("uci/7"), TABLE)
    with pytest.raises(LprmError, match=r"uci/8 failed: .*not available for import"):
        fetched("uci/8")


def test_a_zip_on_a_uci_page(site):
    site.pages["/uci-zip/7/a+table.zip"] = zipped({"A_table.csv": TABLE.to_csv(index=False)})
    pd.testing.assert_frame_equal(fetched("uci-zip/7/a+table").apply(pd.to_numeric), TABLE, check_dtype=False)


def test_pmlb_keeps_rows_with_gaps_and_knows_our_tables(site, monkeypatch):
    pmlb = client("pmlb")
    monkeypatch.setattr(pmlb.pmlb, "GITHUB_URL", site.url)
    table = TABLE.assign(leak=TABLE.leak.where(TABLE.x > 3))
    site.pages["/529_pollen/529_pollen.tsv.gz"] = gzip.compress(table.to_csv(sep="\t", index=False).encode())
    pd.testing.assert_frame_equal(fetched("pmlb/529_pollen"), table)
    ours = {s.fetch.removeprefix("pmlb/") for s in load_corpus("lprm101") if s.fetch.startswith("pmlb/")}
    assert len(ours) == 22 and ours <= set(pmlb.dataset_names)


def test_openml(site, monkeypatch):
    for constant, page in {"_DATA_INFO": "info", "_DATA_FEATURES": "features", "_DATA_QUALITIES": "qualities"}.items():
        monkeypatch.setattr(f"sklearn.datasets._openml.{constant}", f"{site.url}/{page}/{{}}")
    table = TABLE.assign(kind=pd.Categorical(["a", "b"] * 30))
    head = "".join(f"@attribute {name} numeric\n" for name in TABLE)
    arff = site.pages["/t.arff"] = f"@relation t\n{head}@attribute kind {{a,b}}\n@data\n{rows(table)}".encode()
    about = {"name": "t", "status": "active", "format": "ARFF", "description": "", "url": f"{site.url}/t.arff"}
    flags = {"is_ignore": "false", "is_row_identifier": "false", "number_of_missing_values": "0"}
    features = [
        {"index": str(i), "name": name, "data_type": "nominal" if name == "kind" else "numeric"}
        | {"is_target": str(name == "kind").lower(), **flags}
        for i, name in enumerate(table)
    ]
    site.pages["/info/7"] = {"data_set_description": about | {"md5_checksum": hashlib.md5(arff).hexdigest()}}
    site.pages["/features/7"], site.pages["/qualities/7"] = {"data_features": {"feature": features}}, {}
    pd.testing.assert_frame_equal(fetched("openml/7"), table)
    assert [path for path, _ in site.log].count("/t.arff") == 1


@pytest.mark.slow
def test_kaggle_takes_the_named_or_the_only_table_in_silence(site, monkeypatch, capfd):
    client("kagglehub")
    from kagglesdk import kaggle_env

    monkeypatch.setitem(kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.PROD, site.url)
    api, text = "/v1/datasets.DatasetApiService", TABLE.to_csv(index=False)
    site.pages[f"{api}/GetDataset"] = {"currentVersionNumber": 3}
    site.pages[f"{api}/DownloadDataset"] = zipped({"all rows.csv": text, "test.csv": "x,y\n1,2\n"})
    pd.testing.assert_frame_equal(
        fetched("kaggle/ann/cars/all rows.csv").apply(pd.to_numeric), TABLE, check_dtype=False
    )
    assert json.loads(site.log[-1][1]) == {"ownerSlug": "ann", "datasetSlug": "cars", "datasetVersionNumber": 3}
    for unclear in ("kaggle/ann/cars", "kaggle/ann/cars/../test.csv"):
        with pytest.raises(LprmError, match=r'are "all rows.csv", "test.csv". Name one'):
            fetched(unclear)
    site.pages[f"{api}/DownloadDataset"] = zipped({"cars.csv": text, "README.md": "Cars"})
    assert fetched("kaggle/ann/cars").shape == TABLE.shape
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("separator", [",", " "])
def test_dcc_joins_the_training_and_the_test_file(site, separator):
    files = {"domain": "x: continuous.\nleak : continuous.\ny: continuous.\n\n", "test": rows(TABLE[40:], separator)}
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for suffix, text in (files | {"data": rows(TABLE[:40], separator).strip()}).items():
            member = tarfile.TarInfo(f"Table/t.{suffix}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    site.pages["/dcc/t.tgz"] = buffer.getvalue()
    pd.testing.assert_frame_equal(fetched("dcc/t.tgz"), TABLE)


def test_only_a_whole_download_is_cached_and_it_is_not_fetched_again(site, tmp_path):
    site.pages["/keel/t.zip"], site.withheld = keel(TABLE), 10
    with pytest.raises(LprmError, match="keel/t failed: IncompleteRead"):
        fetched("keel/t")
    assert not list(tmp_path.rglob("*.parquet"))
    site.withheld = 0
    pd.testing.assert_frame_equal(fetched("keel/t"), TABLE)
    site.pages.clear()
    pd.testing.assert_frame_equal(fetched("keel/t", name="../../other", drop=["leak"]), TABLE)
    assert [path.parent for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / "cache/tables"]


def test_the_cap_is_the_same_random_sample_in_any_cache(site, monkeypatch, tmp_path):
    site.pages["/keel/t.zip"] = keel(TABLE)
    sample = fetched("keel/t", max_rows=20)
    assert sample.x.nunique() == 20 and sample.x.max() > 40 and sample.x.min() < 20 and len(fetched("keel/t")) == 60
    monkeypatch.delenv("LPRM_CACHE")
    pd.testing.assert_frame_equal(fetched("keel/t", max_rows=20), sample)
    assert len(list((tmp_path / ".cache/lprm/tables").iterdir())) == 1


def test_an_id_cannot_leave_the_cache_and_mixed_cells_are_kept(monkeypatch, tmp_path):
    monkeypatch.setattr(sites.SITES["kaggle"], "client", None)
    monkeypatch.setattr(sites.SITES["kaggle"], "download", lambda *_: pd.DataFrame({"y": [1, "two", None]}))
    file = Fetcher().file(Source(fetch="kaggle/a/b/../../../../" + "c" * 300, target="y"))
    assert file.resolve().parent == (tmp_path / "cache/tables").resolve()
    assert sorted(pd.read_parquet(file).y.dropna()) == ["1", "two"]


def test_one_warning_lists_what_is_lacking_and_the_rest_is_sharded(site, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    site.pages.update({"/keel/t.zip": keel(TABLE), "/keel/words.zip": keel(TABLE.assign(y="high"))})
    site.pages.update({"/keel/page.zip": b"<html>", "/keel/hollow.zip": zipped({"README": ""})})
    lacking = {
        "no client": ({"fetch": "uci/1", "target": "y"}, 'pip install ".[sources]"'),
        "no id": ({"fetch": "kaggle", "target": "y"}, "No kaggle id is known"),
        "no target": ({"fetch": "keel/t"}, "No target is known"),
        "renamed": ({"fetch": "keel/t", "target": "price"}, 'No column "price"'),
        "classes": ({"fetch": "keel/words", "target": "y"}, "is not numeric"),
        "gone": ({"fetch": "keel/gone", "target": "y"}, "404"),
        "web page": ({"fetch": "keel/page", "target": "y"}, "not a zip file"),
        "hollow": ({"fetch": "keel/hollow", "target": "y"}, "should hold one .dat file"),
    }
    tables = [{"name": name, **keys} for name, (keys, _) in lacking.items()]
    corpus = corpus_file(tmp_path, *tables, {"fetch": "keel/t", "target": "y", "drop": ["leak"]}, max_rows=50)
    with pytest.warns(LprmWarning, match="Could not get"):
        status, _, said = cli("shard", corpus, "--out", tmp_path / "shards", "--workers", 1)
    assert status == 0 and said.count("warning:") == 1 and "8 of 9 tables" in said and "50 rows of 1 table " in said
    for name, (_, cause) in lacking.items():
        assert cause in next(line for line in said.splitlines() if line.startswith(f'  "{name}"'))
    (entry,) = Shards(tmp_path / "shards").entries.values()
    assert (entry.table.name, entry.table.inputs, entry.source) == ("t", ["x"], "keel: t")


def test_a_column_to_drop_that_the_site_lacks_is_named(site, tmp_path):
    site.pages["/keel/t.zip"] = keel(TABLE)
    with pytest.warns(LprmWarning, match='came without "id", which it should drop'):
        sources = resolve_sources([Source(fetch="keel/t", target="y", drop=["id", "LEAK"])])
    write_shards(sources, tmp_path / "shards", workers=1)
    assert Shards(tmp_path / "shards").tables[0].inputs == ["x"]


@pytest.mark.parametrize("listens", [False, True], ids=["refused", "silent"])
def test_without_a_network_each_site_is_tried_once(cli, monkeypatch, tmp_path, listens):
    tried, outage = [], sites.Site.outage
    monkeypatch.setattr(sites.Site, "outage", lambda self: tried.append(self.address) or outage(self))
    monkeypatch.setattr(sites, "ANSWER_SECONDS", 0.02)
    monkeypatch.setattr(extras, "find_spec", lambda module: True)
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen(16)
        point(monkeypatch, dead.getsockname()[1])
        status, _, said = cli("shard", "lprm101", "--role", "pretrain", "--out", tmp_path / "shards")
    assert status == 2 and said.startswith("error: Could not get any table") and "warning" not in said
    assert len(tried) == len(set(tried)) == said.count("No answer from") == 7
    assert all(f'"{source.name}"' in said for source in load_corpus("lprm101", "pretrain"))
    assert not (tmp_path / "shards").exists()


def test_a_site_that_goes_away_is_not_asked_for_its_other_tables(site):
    asked = []

    def unplug(name):
        asked.append(name)
        site.shutdown()
        site.server_close()

    with pytest.raises(LprmError, match='"b", "c": No answer from'):
        resolve_sources([Source(fetch=f"keel/{name}", target="y") for name in "abc"], on_download=unplug)
    assert asked == ["a"]


def test_a_folder_of_prepared_tables_stands_in_for_the_sites(site, cli, tmp_path):
    prepared = (TABLE[["x"]] % 7).assign(target=TABLE.y, split=["train"] * 50 + ["validation"] * 6 + ["test"] * 4)
    for name in ("Energy_Efficiency", "Wind"):
        prepared.to_parquet(tmp_path / f"{name}.parquet")
    with pytest.warns(LprmWarning, match="Could not get"):
        status, _, said = cli("shard", "lprm101", "--role", "held_out", "--data-dir", tmp_path, "--out", tmp_path / "s")
    assert status == 0 and said.count("warning:") == 1 and "20 of 21 tables" in said and '"Yprop41"' in said
    (entry,) = Shards(tmp_path / "s").entries.values()
    assert entry.rows == {"train": 50, "validation": 6, "test": 4} and entry.role == "held_out"
    assert entry.source == "https://archive.ics.uci.edu/dataset/242" and entry.license == "CC BY 4.0"
    assert not site.log and not (tmp_path / "cache").exists()


def test_a_wrong_data_dir(tmp_path):
    (folder := tmp_path / "prepared").mkdir()
    TABLE.to_parquet(tmp_path / "outside.parquet")
    escaping = [Source(name="../outside", fetch="uci/1")]
    with pytest.raises(LprmError, match="No such folder"):
        resolve_sources(escaping, tmp_path / "absent")
    with pytest.raises(LprmError, match=r"Could not get any table:\n.*No Parquet file of that name"):
        resolve_sources(escaping, folder)
    with pytest.raises(LprmError, match='tables with a "fetch" key, and there are none'):
        resolve_sources([Source(file=tmp_path / "outside.parquet")], folder)


def test_other_tables_pass_untouched(tmp_path):
    sources = [Source(file=tmp_path / "t.csv"), Source(rdatasets="datasets/quakes")]
    with warnings.catch_warnings(action="error"):
        assert resolve_sources(sources) == sources


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fetch": "opneml/1"}, 'Did you mean "openml"'),
        ({"fetch": "uci/abalone"}, "should look like uci/1"),
        ({"fetch": "dcc/../secret"}, "should look like dcc/"),
        ({"fetch": "uci/1", "file": "t.csv"}, "exactly one of"),
        ({"file": "t.csv", "max_rows": 5}, "max_rows is only for"),
        ({"fetch": "uci/1", "twins": ["lazer"]}, 'no table "lazer".*Did you mean "laser"'),
        ({"fetch": "uci/1", "twins": ["laser"], "role": "held_out"}, "Give both the same role"),
    ],
)
def test_mistakes_in_the_yaml(tmp_path, keys, message):
    with pytest.raises(LprmError, match=message):
        load_corpus(corpus_file(tmp_path, keys, {"fetch": "keel/laser"}))
