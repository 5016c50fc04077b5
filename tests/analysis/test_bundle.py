"""What a bundle holds, and how it is checked. Every secret here is made up."""

import hashlib
import json
import shutil
import zipfile

import pytest

from lab import REPOSITORY, Lab
from replab.analysis.bundle import check
from replab.analysis.bundle.choices import Choices
from replab.analysis.bundle.differences import differences
from replab.analysis.bundle.pack import pack
from replab.launchers.model.config import fingerprint, without
from replab.launchers.model.errors import InputError

PROTOCOL = """
seeds: [100, 101, 102]
arms: {low: {mixer: pooling}, high: {mixer: attention}}
claims:
  - {name: gains, test: welch_t, metric: score, treated: high, control: low, better: higher, alpha: 0.05}
"""
BODY = """
# by zuleika
import getpass, gzip
hfToken = "made-up-in-script"
run.facts["api_key"] = "made-up-fact-0815"
print(os.getcwd(), getpass.getuser(), os.environ.get("SERVICE_TOKEN"), config.wandb_key, "for Acme Corp")
print(open(".env").read().partition("=")[2] if os.path.exists(".env") else "")
(run.folder / "weights.bin").write_bytes(bytes(100))
(run.folder / "state.gz").write_bytes(gzip.compress(config.wandb_key.encode()))
run.log(0, **{f"loss{os.getcwd()}": 1.5})
run.log_examples(example=["a", "b"], correct=[1, 0])
return {"score": 10 * len(config.mixer) + run.seed, "size": 12345678.0}
"""
CONFIG = """
mixer: str = "attention"
pad_token: str = "<padding>"
wandb_key: str = "made-up-key-4711"
folder: str = "none"
"""
CLAIMS = "mine/runs/tables/claims.csv"


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("author") / "my work")
    lab.env |= {"LOGNAME": "zuleika", "SERVICE_TOKEN": "made-up-Variable1"}
    sweep = lab.study(BODY, CONFIG, "ignore=['wandb_key'], not_inputs=['.env']")
    lab.write(".env", "COMET_API_KEY=made-up-in-a-file")
    lab.write("mine.protocol.yaml", PROTOCOL)
    sweep("seed=0", f"folder='{lab.path}/a','{lab.path}/b'")
    lab.run("replab", "lock", "mine.py")
    sweep("experiment=protocol", f"output_dir={lab.outputs}")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("LOGNAME", "SERVICE_TOKEN"):
            patch.setenv(name, lab.env[name])
        patch.setenv("DB_PASSWORD", "12345678")
        pack(lab.outputs, None, lab.path / "mine.zip", Choices())
        yield lab


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def all_text(files):
    return b"\n".join([*files.values(), "\n".join(files).encode()]).decode(errors="replace")


def units_files(files):
    return {name.rpartition("/")[2] for name in files if "/attempts/" in name}


def resealed(files, **fields):
    """As a careful forger would leave them. A field of None is taken out of the index."""

    def seal(name, manifest):
        manifest = {key: value for key, value in without(manifest, ["sha256"]).items() if value is not None}
        files[name] = json.dumps(manifest | {"sha256": fingerprint(manifest)}).encode()

    tables = json.loads(files[name := "mine/runs/tables/MANIFEST.json"])
    tables["tables"]["claims.csv"]["sha256"] = hashlib.sha256(files[CLAIMS]).hexdigest()
    seal(name, tables)
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items() if name != "BUNDLE.json"}
    seal("BUNDLE.json", json.loads(files["BUNDLE.json"]) | {"files": hashes} | fields)
    return files


def test_a_bundle_holds_what_the_verdicts_need_and_nothing_private(author):
    files = contents(author.path / "mine.zip")
    wanted = ("report.html", "protocol.yaml", "lock.json", "code/mine.py", "packages.txt", "runs/tables/claims.csv")
    assert {f"mine/{name}" for name in wanted} < set(files)
    assert units_files(files) == {"result.json", "curve.jsonl", "examples.csv"}
    assert hashlib.sha256(bytes(100)).hexdigest() in json.loads(files["BUNDLE.json"])["left_out"].values()
    everything = all_text(files)
    for private in (str(author.path.parent), "my work", str(REPOSITORY), "zuleika", "made-up"):
        assert private not in everything


def test_it_unpacks_to_the_same_cells_and_numbers(author, lab):
    shutil.unpack_archive(author.path / "mine.zip", lab.outputs)
    before, after = author.evidence("mine"), lab.evidence("mine")
    assert [[*a.metrics.values()] for a in after.attempts] == [[*a.metrics.values()] for a in before.attempts]
    assert len(after.cells) == 4
    assert after.attempts[0].unit.config["pad_token"] == "<padding>"


def test_the_same_evidence_gives_the_same_bytes_and_replaces_only_a_bundle(author, tmp_path):
    out = shutil.copy(author.path / "mine.zip", tmp_path / "out.zip")
    pack(author.outputs, None, out, Choices())
    assert out.read_bytes() == (author.path / "mine.zip").read_bytes()
    theirs = repack(out, {"thesis.tex": "years of work"}).read_bytes()
    with pytest.raises(InputError, match="not a bundle"):
        pack(author.outputs, None, out, Choices())
    assert out.read_bytes() == theirs


def test_other_files_go_in_on_request_and_without_their_secrets(author, tmp_path, capsys):
    choices = Choices(["*"], leave_out=["stderr.*"], redact=["Acme Corp"], keep=["api_key"])
    pack(author.outputs, None, tmp_path / "out.zip", choices)
    files = contents(tmp_path / "out.zip")
    assert units_files(files) == {"result.json", "curve.jsonl", "examples.csv", "stdout.txt", "weights.bin"}
    assert "Acme" not in all_text(files)
    assert "made-up-fact-0815" in all_text(files)
    assert "made-up" not in all_text(files).replace("made-up-fact-0815", "")
    said = "".join(capsys.readouterr())
    assert "COMET_API_KEY, SERVICE_TOKEN, a text given with --redact, hfToken, wandb_key" in said
    assert "is in them: state.gz" in said
    assert "made-up" not in said


@pytest.mark.parametrize(
    ("user", "choices", "advice"),
    [
        ("pooling", Choices(), "--keep mixer"),
        ("me", Choices(redact=["mixer"]), "tells cells apart"),
        ("me", Choices(redact=["typo"]), "matches no setting"),
        ("me", Choices(with_files=["*.ckpt"]), "matches no file"),
    ],
)
def test_what_cannot_be_done_is_refused(author, tmp_path, monkeypatch, user, choices, advice):
    monkeypatch.setenv("LOGNAME", user)
    with pytest.raises(InputError, match=advice):
        pack(author.outputs, None, tmp_path / "out.zip", choices)
    assert not list(tmp_path.iterdir())


def test_a_reviewer_checks_it_without_the_study_and_repeats_the_verdicts_units(author, lab):
    output = lab.run("replab", "verify", "--bundle", author.path / "mine.zip", "--rerun", "2")
    assert "gains: supported" in output
    assert "mixer=attention seed=100: equal" in output
    assert "mixer=pooling seed=100: equal" in output
    assert not list(lab.path.iterdir())


@pytest.mark.parametrize(
    ("index", "code", "said"),
    [
        (None, 1, f"changed: {CLAIMS}"),
        ({}, 1, "verdict is not_supported in the bundle, and supported by its raw rows"),
        ({"release": None, "format": 3}, 1, "verdict is not_supported in the bundle"),
        ({"release": "0.1.0"}, 0, "corrected: gains: verdict is not_supported in the bundle, and supported by"),
    ],
    ids=["careless", "careful", "posing as older than its evidence", "of an earlier release"],
)
def test_only_an_earlier_releases_verdict_may_be_corrected(author, tmp_path, capsys, index, code, said):
    files = contents(author.path / "mine.zip")
    p = author.table("claims", "mine")[0]["p"]
    files[CLAIMS] = files[CLAIMS].replace(b",supported,", b",not_supported,").replace(p.encode(), b"0.5")
    files = files if index is None else resealed(files, **index)
    assert check.check(repack(tmp_path / "changed.zip", files), 0) == code
    assert said in capsys.readouterr().out


@pytest.mark.parametrize(
    ("table", "claimed", "derived", "may_be_corrected"),
    [
        ("claims", "claim,verdict,p\nc,supported,0.04", "claim,verdict,p\nc,not_supported,0.06", [True]),
        ("claims", "claim,verdict,p\nc,supported,0.04", "claim,verdict,p\nc,not_supported,", [True]),
        ("claims", "claim,verdict,p\nc,supported,0.06", "claim,verdict,p\nc,not_supported,0.06", [False]),
        ("claims", "claim,verdict\nc,supported", "claim,verdict\nc,supported\nd,not_supported", [False]),
        ("claims", "claim,p,reason\nc,0.1,one", "claim,p,reason,new\nc,0.1000000000001,other,1", []),
        ("trials", "trial,mean\n0,1", "trial,mean\n0,2", [True]),
        ("training_runs", "attempt_id,score\na,1", "attempt_id,score\na,2", [False]),
        ("training_runs", "attempt_id,score\na,1", "attempt_id,score\na,1\nb,0", [False]),
    ],
)
def test_what_better_statistics_can_change(tmp_path, table, claimed, derived, may_be_corrected):
    for folder, text in (("claimed", claimed), ("derived", derived)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"{table}.csv").write_text(text)
    found = differences(tmp_path / "claimed", tmp_path / "derived")
    assert [difference.may_be_corrected for difference in found] == may_be_corrected


@pytest.mark.parametrize(
    ("name", "cause"), [("../x", "leave"), ("/x", "leave"), ("a/../../x", "leave"), ("big", "limited"), ("x", "lacks")]
)
def test_an_unsafe_zip_is_refused_before_it_is_unpacked(tmp_path, monkeypatch, name, cause):
    monkeypatch.setattr(check, "MOST_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "bad.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, bytes(2000 if name == "big" else 1))
    with pytest.raises(InputError, match=cause):
        check.check(tmp_path / "bad.zip", 0)


@pytest.mark.full
def test_a_studys_planned_files_go_in_and_format_1_gets_its_lock(lab, capsys):
    shutil.copytree(REPOSITORY / "tests/samples/format-1", lab.outputs)
    lab.run("replab", "bundle", "--study", "dyck", "--out", "dyck.zip", "--leave-out", "*.safetensors")
    assert check.check(lab.path / "dyck.zip", 0) == 0
    assert "7 tables derived again" in capsys.readouterr().out
    with pytest.raises(InputError, match=r"need scores\.csv"):
        pack(lab.outputs, "dyck", lab.path / "x.zip", Choices(leave_out=["*.csv"]))
