"""The policy for secrets. Every secret here is made up."""

import pytest

from replab.launchers.model.secrets import Secrecy, as_input, fingerprint, secrecy, secrecy_of_file, without_credentials

PLAIN, DOUBTFUL, CREDENTIAL = Secrecy
RANDOM = "Zq81hTT7w0K3xV9bLm2Qd"
HUB_TOKEN = "hf_" + "aB3x" * 9


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("LABEL_KEY", "fine_label", PLAIN),
        ("hf.label_key", "fine_label", PLAIN),
        ("monitor_key", "val/top5_accuracy", PLAIN),
        ("prng_key", "20240131", PLAIN),
        ("pad_token", "<|endoftext|>", PLAIN),
        ("token_mixer", RANDOM, PLAIN),
        ("revision", "5f2b" * 10, PLAIN),
        ("model", "sk-learn-random-forest-large", PLAIN),
        ("USE_AUTH_TOKEN", "True", PLAIN),
        ("PWD", "/home/ada/Project2024Experiments", PLAIN),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/keys/service.json", PLAIN),
        ("SSH_AUTH_SOCK", "agent.1234", PLAIN),
        ("api_key", "${oc.env:API_KEY}", PLAIN),
        ("api_key", "", PLAIN),
        ("env_key", "CartPole-v1", PLAIN),
        ("MY_TOKEN", "correct-horse-battery", DOUBTFUL),
        ("CACHE_KEY", RANDOM, DOUBTFUL),
        ("WATERMARK_SECRET", RANDOM, DOUBTFUL),
        ("secret", "banana", DOUBTFUL),
        ("DB_PASSWORD", "hunter2", DOUBTFUL),
        ("API_KEY", "test", DOUBTFUL),
        ("DATABASE", "postgres://ada:hunter2@db/train", DOUBTFUL),
        ("MINE", HUB_TOKEN, DOUBTFUL),
        ("HF_TOKEN", HUB_TOKEN, CREDENTIAL),
        ("my_key", HUB_TOKEN, CREDENTIAL),
        ("HF_TOKEN_WRITE", RANDOM, CREDENTIAL),
        ("wandb.key", "5f2b" * 10, CREDENTIAL),
        ("clientSecret", "123e4567-e89b-12d3-a456-426614174000", CREDENTIAL),
        ("PGPASSWORD", RANDOM, CREDENTIAL),
        ("AWS_SECRET_ACCESS_KEY", "/" + RANDOM + "+" + RANDOM[:17], CREDENTIAL),
    ],
)
def test_name_and_value_decide_together(name, value, expected):
    assert secrecy(name, value) is expected


def test_a_doubtful_value_counts_without_being_shown():
    assert as_input("LABEL_KEY", "fine_label") == "fine_label"
    assert as_input("HF_TOKEN", HUB_TOKEN) is None
    assert as_input("DB_PASSWORD", "hunter2") == "hidden-ef786cabccc2"  # Stored identities hold such values.
    assert as_input("DB_PASSWORD", "hunter3") != as_input("DB_PASSWORD", "hunter2")
    assert as_input("MY_PASSWORD", "hunter2") != as_input("DB_PASSWORD", "hunter2")


def test_a_url_counts_without_its_password():
    assert fingerprint("DB", "pg://ada:one@db/train") == fingerprint("DB", "pg://ada:two@db/train")
    assert fingerprint("DB", "pg://ada:one@db/train") != fingerprint("DB", "pg://ada:one@db/test")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (".netrc", "machine a login b password c", CREDENTIAL),
        (".cache/huggingface/token", "x", CREDENTIAL),
        (".aws/credentials", "[default]", CREDENTIAL),
        ("hf_token.txt", HUB_TOKEN + "\n", CREDENTIAL),
        ("openai.key", RANDOM, CREDENTIAL),
        ("token.txt", RANDOM + "\r\n", DOUBTFUL),
        ("secrets.yaml", "user: ada\npin: 1234", DOUBTFUL),
        ("credentials.json", '{"id":"' + RANDOM + '"}', DOUBTFUL),
        (".env.local", "RATE=1", DOUBTFUL),
        ("answer_key.csv", "id,answer\n1,b\n", PLAIN),
        ("tokens.txt", RANDOM, PLAIN),
        (".cache/huggingface/hub/config.json", "{}", PLAIN),
    ],
)
def test_which_files_hold_credentials(tmp_path, name, content, expected):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    assert secrecy_of_file(path) is expected


@pytest.mark.parametrize(
    "text",
    [
        f"RATE=1\nHF_TOKEN={HUB_TOKEN}\n",
        f"\ufeffexport API_KEY='{RANDOM}'  # mine\r\n\r\n# API_KEY=old\r\nRATE = 1 # low\r\n",
        'PRIVATE_KEY="-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----"\nRATE="1"',
    ],
)
def test_an_env_file_counts_without_its_credentials(text):
    assert without_credentials(text) == without_credentials("RATE=1")
    assert without_credentials(text) != without_credentials("RATE=2")


def test_a_doubtful_value_in_an_env_file_counts_and_is_hidden():
    assert "hunter2" not in without_credentials("PASSWORD=hunter2")
    assert without_credentials("PASSWORD=hunter2") != without_credentials("PASSWORD=hunter3")
