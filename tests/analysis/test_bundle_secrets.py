"""What a bundle takes for private, in text, in code and in binary files. Every secret here is made up."""

import bz2
import gzip
import io
import lzma
import socket
import zipfile

import numpy as np
import pytest

from replab.analysis.bundle import streams
from replab.analysis.bundle.redaction import Redaction
from replab.analysis.bundle.scanning import named_in, secrets_in_code, secrets_in_text
from replab.launchers.evidence.files import text_blocks
from replab.launchers.model.secrets import fingerprint

RANDOM = "Zq81hTT7w4Mn7Qe2Vs8Kd5Tx1Ry6Lb3"
HEX = "5f0c9a17d3e84b62" * 2 + "a41d7c90"
KEY_LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a scan must ask no service"))


@pytest.mark.parametrize(
    ("code", "secret"),
    [
        ('wandb.login(key="{}")', HEX),
        ('wandb.login(\n    "{}",\n)', HEX),
        ('connect("{}")', RANDOM),
        ('OPENAI_KEYS = [first, "{}"]', RANDOM[:20]),
        ('dict(user="me", pwd="{}")', "hunter2"),
        ('os.environ.setdefault("HF_TOKEN", "{}")', "abcdefghij"),
        ('parser.add_argument("--api-key", type=str, default="{}")', "abc-123-def"),
        ("wandb login {}", HEX),
        ("# my key is {}", RANDOM),
        ('get("https://host/runs?key={}&page=2")', RANDOM),
        ("# mine: {}", "hf_" + "aB3x" * 9),
        ("# {}", "sk_live_" + "aB3x" * 8),
        ("# post to {}", "https://hooks.slack.com/services/T0AAAAAAA/B0AAAAAAA/aB3xaB3xaB3x"),
        ('engine("postgres://{}@db/train")', "ada:pw"),
    ],
)
def test_a_secret_in_code_is_found(code, secret):
    text = code.format(secret)
    assert Redaction(found=list(secrets_in_code(text, "a.py"))).text(text) == code.format("<secret-1>")


@pytest.mark.parametrize(
    "code",
    [
        'eos_token: str = "<|endoftext|>"; sort_key = "val/loss"; env_key = "CartPole-v1"',
        'names = ("WANDB_API_KEY", "HF_TOKEN"); api_key = f"{prefix}-key"; max_token=123456789',
        f'load("gpt2", token=token, revision="{HEX}")',
        f'FILES = {{"train.zip": "{HEX}"}}',
        'load("HuggingFaceTB/SmolLM2-135M-Instruct", "Wav2Vec2ForSequenceClassification")',
        'LETTERS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"',
        "model = Wav2Vec2ForAudioFrameClassification.from_pretrained(name, token=token)",
        'url = f"postgres://{user}:{password}@db"; version = "10.1.2.3"',
    ],
)
def test_ordinary_code_holds_none(code):
    assert list(secrets_in_code(code, "a.py")) == []


def test_a_private_key_goes_with_all_its_lines():
    text = f'KEY = "-----BEGIN PRIVATE KEY-----\\n{KEY_LINE}\\n{RANDOM}\\n-----END PRIVATE KEY-----"'
    assert {KEY_LINE, RANDOM} <= {secret for _, secret in secrets_in_code(text, "a.py")}


@pytest.mark.parametrize("text", ["db:\n  password: Tr0ub4dor&3\n", "export PGPASSWORD='Tr0ub4dor&3'"])
def test_a_config_or_a_shell_script_needs_no_quotes(text):
    assert [secret for _, secret in secrets_in_text(text)] == ["Tr0ub4dor&3"]


def test_a_programs_option_names_the_word_after_it():
    words = ["python", "fit.py", "--password", "hunter2", "--rate", "{rate}", "--name", "baseline"]
    redacted = Redaction(list(named_in({"command_line": words}))).values(words)
    assert redacted == [word.replace("hunter2", "<secret-1>") for word in words]


def test_fingerprints_stay_apart_and_cannot_be_guessed_from():
    one, other = fingerprint("PASSWORD", "hunter2"), fingerprint("PASSWORD", "hunter3")
    assert Redaction().values([one, other, one]) == [f"hidden-00000000000{number}" for number in (1, 2, 1)]


@pytest.mark.parametrize("text", ["a/b", "1/2 /3", "https://example.org/home/x", "</data>", "hydra/launcher", "x /y"])
def test_what_is_no_local_path_stays(text):
    assert Redaction().text(text) == text


@pytest.mark.parametrize("text", ["{}/a.csv", "open('{}')", "file://{}", "sqlite:///{}/a.db", "--out={}"])
def test_a_local_path_goes(text):
    assert Redaction().text(text.format("/scratch/ada")) == text.format("<path-1>")


def saved(content):
    np.savez_compressed(file := io.BytesIO(), config=content.decode())
    return file.getvalue()


def nested(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.gz", gzip.compress(content))
    return file.getvalue()


def across_blocks(content):
    return b"\1" * (streams.BLOCK_BYTES - 5) + content


def damaged(content):
    return b"PK\3\4" + content


@pytest.mark.parametrize("store", [gzip.compress, bz2.compress, lzma.compress, saved, nested, across_blocks, damaged])
def test_a_secret_is_found_in_a_binary_file(tmp_path, store):
    (path := tmp_path / "file").write_bytes(store(f"key {RANDOM} end".encode()))
    assert streams.holds_any(path, [RANDOM])
    assert not streams.holds_any(path, [RANDOM + "x"])


def test_a_text_comes_in_whole_lines_and_unchanged(tmp_path):
    (path := tmp_path / "file").write_bytes(content := b"caf\xe9 12345\r\n" * 100_000 + b"end")
    blocks = list(text_blocks(path))
    assert [block[-1] for block in blocks] == ["\n", "d"]
    assert "".join(blocks).encode(errors="surrogateescape") == content
