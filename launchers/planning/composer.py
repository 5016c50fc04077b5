"""Hydra's composition, set up for one study."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml
from hydra import version
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from replab.launchers.errors import InputError, require
from replab.launchers.planning import schema
from replab.launchers.study import CONF, Study

#: Groups whose key also takes a plain value, as in `seed=7` or `degree=4`.
NUMBERED_GROUPS = ("seed", "degree")


class UserConfigSource(FileConfigSource):
    """A user's folder. Hydra's own source silently misses a `# @package` line behind a BOM or a comment."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        try:
            text = path.read_text(encoding="utf-8-sig")
            config = OmegaConf.create(text)
        except (UnicodeDecodeError, yaml.YAMLError) as error:
            raise InputError(f"{path} is not valid UTF-8 YAML: {error}") from error
        header = self._get_header_dict("\n".join(re.findall(r"^#\s*@package\b.*", text, re.MULTILINE)))
        require(
            header["package"] or path.parent.name != "experiment",
            f"{path} needs the line '# @package _global_'",
        )
        return ConfigResult(self.provider, f"user://{self.path}", config, header)


class Composer:
    def __init__(self, study: Study, config_name: str = "config", user_dir: str | None = None) -> None:
        self.study = study
        self.config_name = config_name
        version.setbase("1.3")
        schema.register()
        study.register_schemas()
        search_path = create_config_search_path(f"file://{study.config_dir}")
        before_schemas = SearchPathQuery(provider="schema")
        search_path.prepend("replab", f"file://{CONF / 'common'}", before_schemas)
        if user_dir is not None:
            require(Path(user_dir).is_dir(), f"--config-dir {user_dir} is not a folder")
            Plugins.instance().register(UserConfigSource)
            search_path.prepend("command-line", f"user://{Path(user_dir).resolve()}", before_schemas)
        GlobalHydra.instance().clear()
        self.hydra = Hydra.create_main_hydra2(study.name, search_path)
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    def options(self, group: str) -> list[str]:
        return self.hydra.config_loader.get_group_options(group)

    def compose(self, overrides: Sequence[str]) -> DictConfig:
        key = tuple(overrides)
        if key not in self._composed:
            # A study need not list the seed group in its defaults for `seed=range` to work.
            plain: dict[str, tuple[str, int | str]] = {"seed=range": ("seed", "range")} if "seed=range" in key else {}
            for override in overrides:
                name, _, value = override.partition("=")
                if name in NUMBERED_GROUPS and (plans := self.options(name)) and value not in plans:
                    require(
                        re.fullmatch(r"-?\d+", value),
                        f"{override}: expected an integer, range(start,stop,step) or one of: {', '.join(plans)}",
                    )
                    plain[override] = (name, int(value))
            with config_errors():
                config = self.hydra.config_loader.load_configuration(
                    self.config_name, [override for override in overrides if override not in plain], RunMode.RUN
                )
                for name, setting in plain.values():
                    config[name] = setting
            self._composed[key] = config
        return self._composed[key]


@contextlib.contextmanager
def config_errors() -> Iterator[None]:
    """Turn the many-line errors of Hydra and OmegaConf into one line each."""
    try:
        yield
    except MissingConfigException as error:
        choices = f"; choose from: {', '.join(error.options)}" if error.options else ""
        raise InputError(f"there is no config {error.missing_cfg_file!r}{choices}") from error
    except (HydraException, OmegaConfBaseException, ConfigLoadError, ValueError) as error:
        causes = [_headline(cause) for cause in (error, error.__cause__) if cause and str(cause)]
        raise InputError(": ".join(dict.fromkeys(causes))) from error


def _headline(error: BaseException) -> str:
    line = str(error).strip().replace(":\n", ": ").splitlines()[0].rstrip(".")
    key = getattr(error, "full_key", None)
    return f"{line} (at {key})" if key else line
