import hashlib
import json
import shutil
import socket
import zipfile

import pytest

from lab import REPOSITORY, Lab
from replab.analysis.bundle import check
from replab.analysis.bundle.copy import Choices
from replab.analysis.bundle.pack import pack
from replab.analysis.bundle.private import assigned_in
from replab.analysis.bundle.redaction import Redaction
from replab.launchers.model.config import fingerprint
from replab.launchers.model.errors import InputError

PROTOCOL = """
seeds: [0, 1, 2]
arms: {low: {gain: 1}, high: {gain: 2}}
claims:
  - {name: gains, test: welch_t, metric: score, treated: high, control: low, better: higher, alpha: 0.05}
  - {name: best, test: within, metric: score, arm: high, over: best, value: 22, tolerance: 0}
"""
SECRET = "a-made-up-secret"


@pytest.fixture(scope="module")
def bundled(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("author") / "my work")
    lab.env |= {"LOGNAME": "zuleika", "SERVICE_TOKEN": SECRET}
    sweep = lab.study(
        """
        # by zuleika
        import getpass, socket
        pathlib.Path("ran").touch()
        print(os.getcwd(), run.folder, getpass.getuser(), socket.gethostname(), os.environ.get("SERVICE_TOKEN"))
        (run.folder / "weights.bin").write_bytes(bytes(100))
        (run.folder / "state.bin").write_bytes(b"\\0" + os.getcwd().encode())
        return {"score": 10 * config.gain + run.seed if config.gain else open(config.data)}
        """,
        "gain: int = 1\ndata: str = 'none'",
    )
    lab.write("mine.protocol.yaml", PROTOCOL)
    lab.run("replab", "lock", "mine.py")
    sweep("experiment=protocol", f"output_dir={lab.outputs}")
    sweep("gain=0,1", "seed=0", f"data='{lab.path}/a','{lab.path}/b'", code=1)
    lab.run("replab", "bundle", "--out", "mine.zip", "--leave-out", "weights.*")
    return lab


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def test_a_bundle_holds_all_but_what_is_private_and_the_same_evidence_gives_the_same_bytes(bundled):
    files = contents(bundled.path / "mine.zip")
    wanted = ("report.html", "protocol.yaml", "lock.json", "code/mine.py", "packages.txt", "runs/tables/claims.csv")
    assert {f"mine/{name}" for name in wanted} < set(files)
    everything = b"\n".join([*files.values(), "\n".join(files).encode()]).decode()
    for private in (str(bundled.path.parent), "my work", str(REPOSITORY), "zuleika", SECRET):
        assert private not in everything
    log = next(content for name, content in files.items() if name.endswith("stdout.txt"))
    assert socket.gethostname() == "localhost" or socket.gethostname() not in log.decode().split()
    left_out = json.loads(files["BUNDLE.json"])["left_out"]
    assert len(left_out) == 20 and hashlib.sha256(bytes(100)).hexdigest() in left_out.values()
    shutil.copytree(bundled.outputs, bundled.path / "copy")
    bundled.run("replab", "bundle", "--out", "again.zip", "--leave-out", "weights.*", "--output-dir", "copy")
    assert (bundled.path / "again.zip").read_bytes() == (bundled.path / "mine.zip").read_bytes()


def test_a_reviewer_checks_it_without_the_study_and_runs_its_code_only_on_request(bundled, lab):
    output = lab.run("replab", "verify", "--bundle", bundled.path / "mine.zip")
    assert "gains: supported" in output and "best: reproduced" in output and not list(lab.path.iterdir())
    output = lab.run("replab", "verify", "--bundle", bundled.path / "mine.zip", "--rerun", "2")
    assert "bundle's own code" in output and output.count(": equal") == 2
    shutil.unpack_archive(bundled.path / "mine.zip", lab.outputs)
    lab.run("replab", "verify")
    assert len(lab.evidence("mine").cells) == 6


def test_a_changed_verdict_is_named_even_where_every_hash_was_made_to_fit(bundled, tmp_path, capsys):
    files, name = contents(bundled.path / "mine.zip"), "mine/runs/tables/claims.csv"
    files[name] = files[name].replace(b",supported,", b",not_supported,")

    def reseal(name, change):
        manifest = json.loads(files[name])
        del manifest["sha256"]
        change(manifest)
        files[name] = json.dumps(manifest | {"sha256": fingerprint(manifest)}).encode()

    assert check.check(repack(tmp_path / "careless.zip", files), 0) == 1
    assert f"changed: {name}" in capsys.readouterr().out
    hashes = lambda: {key: hashlib.sha256(value).hexdigest() for key, value in files.items() if key != "BUNDLE.json"}  # noqa: E731
    reseal("mine/runs/tables/MANIFEST.json", lambda m: m["tables"]["claims.csv"].update(sha256=hashes()[name]))
    reseal("BUNDLE.json", lambda m: m.update(files=hashes()))
    assert check.check(repack(tmp_path / "careful.zip", files), 0) == 1
    output = capsys.readouterr().out
    assert "gains is not_supported in the bundle, and supported by its rows" in output and "changed: mine" not in output


@pytest.mark.parametrize(
    ("name", "cause"), [("../x", "leave"), ("/x", "leave"), ("a/../../x", "leave"), ("big", "limited"), ("x", "lacks")]
)
def test_an_unsafe_zip_is_refused_before_it_is_unpacked(tmp_path, monkeypatch, name, cause):
    monkeypatch.setattr(check, "MOST_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "bad.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, bytes(2000 if name == "big" else 1))
    with pytest.raises(InputError, match=cause):
        check.check(tmp_path / "bad.zip", 0)


def test_format_1_gets_its_lock_and_its_own_tables(lab):
    shutil.copytree(REPOSITORY / "tests/samples/format-1", lab.outputs)
    lab.run("replab", "bundle", "--study", "dyck", "--out", "dyck.zip", "--leave-out", "*.safetensors")
    assert "7 tables derived again, 12 files left out" in lab.run("replab", "verify", "--bundle", "dyck.zip")
    assert "scores.csv" in lab.run(
        "replab", "bundle", "--study", "dyck", "--out", "x.zip", "--leave-out", "*.csv", code=2
    )


@pytest.mark.parametrize("text", ["a/b", "1/2 /3", "https://example.org/home/x", "</data>", "hydra/launcher", "x /y"])
def test_what_is_no_local_path_stays(text):
    assert Redaction([]).text(text) == text


PRIVATE = """
os.environ["WANDB_API_KEY"] = "0a1b2c3d4e5f60718293a4b5c6d7e8f901234567"
hfToken = "made-up-in-script"
run.facts["api_key"] = "made-up-fact-0815"
print("logging in with", config.wandb_key, "for Acme Corp")
run.log(0, **{f"loss{os.getcwd()}": 1.5})
return {"score": len(config.token_mixer) + run.seed, f"size/{os.getcwd()}/a.csv": 12345678.0}
"""
PRIVATE_CONFIG = """
token_mixer: str = "attention"
pad_token: str = "<padding>"
wandb_key: str = "made-up-key-4711"
"""


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("private"))
    lab.study(PRIVATE, PRIVATE_CONFIG, "seeds=range(2), ignore=['wandb_key']")("token_mixer=attention,pooling")
    return lab


def packed(lab, tmp_path, **choices):
    pack(lab.outputs, None, tmp_path / "out.zip", Choices(**choices))
    files = contents(tmp_path / "out.zip")
    return b"\n".join([*files.values(), "\n".join(files).encode()]).decode()


def test_secrets_go_and_settings_and_numbers_stay(private, lab, capsys, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "12345678")
    everything = packed(private, lab.path)
    for secret in ("0a1b2c3d4e5f", "made-up", str(private.path)):
        assert secret not in everything
    said = capsys.readouterr().out
    assert "WANDB_API_KEY, api_key, hfToken, wandb_key" in said and "made-up" not in said
    shutil.unpack_archive(lab.path / "out.zip", lab.outputs)
    before, after = (
        [(a.unit.id, a.unit.config, [*a.metrics.values()]) for a in each.evidence("mine").attempts]
        for each in (private, lab)
    )
    assert before == after and after[0][1]["pad_token"] == "<padding>"
    assert check.check(lab.path / "out.zip", 0) == 0


def test_redact_and_keep_correct_it(private, tmp_path):
    everything = packed(private, tmp_path, redact=["Acme Corp", "pad_token"], keep=["api_key", str(private.path)])
    assert "Acme" not in everything and "<padding>" not in everything and "made-up-key" not in everything
    assert "made-up-fact-0815" in everything and str(private.path) in everything


@pytest.mark.parametrize(
    ("user", "redact", "advice"),
    [
        ("pooling", [], "--keep token_mixer"),
        ("me", ["token_mixer"], "tells cells apart"),
        ("me", ["typo"], "matches no"),
    ],
)
def test_what_cannot_be_hidden_is_refused(private, tmp_path, monkeypatch, user, redact, advice):
    monkeypatch.setenv("LOGNAME", user)
    with pytest.raises(InputError, match=advice):
        packed(private, tmp_path, redact=redact)
    assert not list(tmp_path.iterdir())
    assert "pooling" in packed(private, tmp_path, keep=["token_mixer"])


def test_out_replaces_a_bundle_and_no_other_file(private, tmp_path):
    assert packed(private, tmp_path) == packed(private, tmp_path)
    theirs = repack(tmp_path / "out.zip", {"thesis.tex": "years of work"}).read_bytes()
    with pytest.raises(InputError, match="not a bundle"):
        packed(private, tmp_path)
    assert (tmp_path / "out.zip").read_bytes() == theirs


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ('wandb.login(key="0123456789abcdef0123")', "0123456789abcdef0123"),
        ('os.environ.setdefault("HF_TOKEN", "abcdefghij")', "abcdefghij"),
        ('parser.add_argument("--api-key", type=str, default="abc-123-def")', "abc-123-def"),
        ("db:\n  password: Tr0ub4dor&3\n", "Tr0ub4dor&3"),
        ("export PGPASSWORD='hunter2'", "hunter2"),
        ('eos_token: str = "<|endoftext|>"; sort_key = "val/loss"', None),
        ('names = ("WANDB_API_KEY", "HF_TOKEN"); api_key = f"{prefix}-key"; max_token=123456789', None),
    ],
)
def test_a_key_written_in_a_file_is_found_by_its_name(text, secret):
    redacted = Redaction(list(assigned_in(text, is_python=False))).text(text)
    assert redacted == (text.replace(secret, "<secret-1>") if secret else text)
