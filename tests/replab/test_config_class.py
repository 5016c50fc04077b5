"""A function's config is what its dataclass's own constructor gives."""

import dataclasses
import enum
import importlib
import json
import math
import random
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic
import pytest

import replab
from replab.launchers.evidence.run import Run
from replab.launchers.execution.local.task import Given
from replab.launchers.planning.overrides import parse
from replab.launchers.planning.planner import Planner, product
from replab.launchers.planning.study_composer import StudyComposer
from replab.launchers.planning.study_reader import StudyReader
from replab.studies.function.calls import PythonReader
from replab.studies.function.errors import in_python


class Kind(enum.Enum):
    flat = 1
    steep = 2


def planned(kind, *overrides, **options):
    study = replab.study(kind, seeds=[0], **options)(function)
    planner = Planner(StudyReader(StudyComposer(study)))
    return study, planner.sweep(planner.read(overrides))


def function(config, run):
    return config


def arrived(kind, *overrides, **options):
    """The config of each unit, after the trip through a stored plan."""
    study, sweep = planned(kind, *overrides, **options)
    stored = (json.loads(json.dumps(vars(Given.to(unit, Path(), Path())))) for unit in sweep.units)
    return [study.run_unit(Given(**given).as_run()) for given in stored]


#: A field's type, its default, an override, and the value that Python would be given for that.
FIELDS = [
    (int, 3, "7", 7),
    (int, 3, "1e4", 10_000),
    (float, 1, "0.5", 0.5),
    (float, math.inf, "-inf", -math.inf),
    (float, 0.0, "-0.0", -0.0),
    (str, "a", "'0012'", "0012"),
    (bool, False, "true", True),
    (int | None, None, "4", 4),
    (int | str, 1, "auto", "auto"),
    (Path, Path("here"), "there", Path("there")),
    (Kind, Kind.flat, "steep", Kind.steep),
    (Literal["small", "large", 3], "small", "3", 3),
    (tuple[int, int], (3, 4), "[5,6]", (5, 6)),
    (tuple[str, float], ("a", 1.0), "[b,2]", ("b", 2.0)),
    (tuple[float, ...] | None, None, "[1,2]", (1.0, 2.0)),
    (list[Kind], [Kind.flat], "[steep,flat]", [Kind.steep, Kind.flat]),
    (dict[int, float], {10: 1.0, 5: 2.0}, "{5:3}", {10: 1.0, 5: 3.0}),
    (frozenset[int], frozenset({1}), "[2,3]", frozenset({2, 3})),
    (int | float, 1, "1.0", 1.0),
    (object, (3, 3), "5", 5),
]


def random_config(rng, depth, prefix=""):
    """A dataclass, overrides for it, and the arguments that those stand for in plain Python."""
    fields, overrides, arguments = [("calls", int, field(default=0)), ("size", int, field(default=1))], [], {}
    for index, (hint, default, text, value) in enumerate(rng.sample(FIELDS, 4)):
        fields.append((f"key{index}", hint, field(default_factory=lambda default=default: default)))
        if rng.random() < 0.5:
            overrides.append(f"{prefix}key{index}={text}")
            arguments[f"key{index}"] = value
    for name in ["inner", "other"][: rng.randint(1, 2) * bool(depth)]:
        kind, more, given = random_config(rng, depth - 1, f"{prefix}{name}.")
        factory, preset = rng.choice(
            [(kind, {}), (partial(kind, size=2), {"size": 2}), (lambda kind=kind: kind(0, 3), {"size": 3})]
        )
        fields.append((name, kind, field(default_factory=factory)))
        arguments[name] = kind(**preset, **given)
        overrides += more

    def count_calls(self):
        object.__setattr__(self, "calls", self.calls + 1)

    kind = dataclasses.make_dataclass(
        "Part", fields, namespace={"__post_init__": count_calls}, frozen=rng.random() < 0.5
    )
    return kind, overrides, arguments


@pytest.mark.parametrize("seed", range(12))
def test_random_nested_dataclasses_arrive_as_python_builds_them(seed):
    kind, overrides, arguments = random_config(random.Random(seed), depth=2)
    assert repr(arrived(kind, *overrides)) == repr([kind(**arguments)])


@dataclass
class Layer:
    width: int = 8
    inner: int | None = None

    def __post_init__(self):
        self.inner = self.inner or 4 * self.width


@dataclass
class Network:
    first: Layer = field(default_factory=Layer)
    second: Layer = field(default_factory=lambda: Layer(16))
    extra: Layer | None = None
    stack: list[Layer] = field(default_factory=list)
    activation: object = math.tanh
    scale: InitVar[int] = 1
    size: int = field(init=False)

    def __post_init__(self, scale):
        self.size = scale * self.first.inner


def test_derived_values_follow_the_overrides():
    overrides = "first.width=64", "second.width=2", "extra={width:3}", "stack=[{width:1}]", "scale=2"
    assert arrived(Network, *overrides) == [Network(Layer(64), Layer(2), Layer(3), [Layer(1)], scale=2)]
    assert arrived(Network, "second.inner=5") == [Network(second=Layer(16, 5))]
    assert arrived(Network) == [Network()]


@pytest.mark.parametrize("hint", [dict, dict[str, Any], Mapping[str, Any], dict | None, Any])
def test_overriding_one_entry_leaves_the_others_as_they_are(hint):
    def entries(width=8, rate=1):
        others = {"activation": math.tanh, "betas": (0.9, 1), "folder": Path("here"), "kind": Kind.flat, (1, 2): 3}
        return OrderedDict(others | {"stages": [{"layer": Layer(width, 5), "shape": (1, 2)}], "rate": rate})

    kind = dataclasses.make_dataclass("Config", [("options", hint, field(default_factory=entries))])
    assert repr(arrived(kind, "options.rate=1.0")) == repr([kind(entries(rate=1.0))])
    assert repr(arrived(kind, "options.stages.0.layer.width=2")) == repr([kind(entries(width=2))])


def test_an_item_keeps_its_class_where_another_one_has_the_same_fields():
    @dataclass
    class Gate:
        width: int = 1

    @dataclass
    class Config:
        stack: list[Layer | Gate] = field(default_factory=lambda: [Gate(), Layer()])

    assert arrived(Config, "stack.0.width=3") == [Config([Gate(3), Layer()])]


@pytest.mark.parametrize("name", ["numpy", pytest.param("torch", marks=pytest.mark.full)])
def test_an_array_keeps_its_precision_and_is_not_rounded(name):
    library = importlib.import_module(name)
    make, half = library.asarray, library.float16

    @dataclass
    class Config:
        weights: object = field(default_factory=lambda: make([1, 1], dtype=half))
        counts: object = field(default_factory=lambda: make([1, 1]))

    wanted = Config(make([2, 3], dtype=half), make([0.5, 1]))
    assert repr(arrived(Config, "weights=[2,3]", "counts=[0.5,1]")) == repr([wanted])


def test_a_config_that_always_arrived_rightly_keeps_its_stored_identity():
    @dataclass
    class Config:
        layer: Layer = field(default_factory=Layer)

    def settings(*overrides):
        return planned(Config, *overrides)[1].cells[0].settings

    assert settings() == {"layer": {"width": 8, "inner": 32}}
    assert settings("layer.width=64") == {"layer": {"width": 64, "inner": None}}  # It was stored with an `inner` of 32.


def test_pydantics_dataclasses_work_and_check_their_values():
    @pydantic.dataclasses.dataclass
    class Config:
        rate: float = pydantic.Field(default=0.1, gt=0)
        sizes: tuple[int, ...] = pydantic.Field(default_factory=lambda: (1, 2))

    assert arrived(Config, "rate=0.5,2") == [Config(rate=0.5), Config(rate=2)]
    with pytest.raises(replab.InputError, match="greater than 0"):
        planned(Config, "rate=-1")


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("kind=huge", "choose from small, large"),
        ("shape=[1]", "expected 2 values"),
        ("area=3", "area"),
        ("shape=3", "shape"),
        ("shape.rows=1", "cannot apply shape.rows=1"),
        ("~shape.0", "cannot apply ~shape.0"),
        ("steps=[a]", "steps=.*'a'"),
        ("layer={depth:1}", "layer=.*depth is not a config key"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(override, cause):
    @dataclass
    class Config:
        kind: Literal["small", "large"] = "small"
        shape: tuple[int, int] = (3, 4)
        steps: Sequence[int] = (1, 2)
        layer: Layer | None = None
        area: int = field(init=False)

    with pytest.raises(replab.InputError, match=cause):
        planned(Config, override)


def test_a_study_keeps_its_own_keys_and_the_long_form_sets_the_launchers():
    @dataclass
    class Config:
        threads: int = 1
        workers: str = "many"

    overrides = "threads=2,3", "workers=few", "hydra.launcher.threads=4", "hydra.launcher.workers=5", "force=true"
    options = planned(Config, *overrides)[1].options
    assert (options.threads, options.workers, options.force) == (4, 5, True)
    assert arrived(Config, *overrides) == [Config(2, "few"), Config(3, "few")]


def test_jobs_that_differ_in_any_way_are_two_units():
    @dataclass
    class Config:
        steps: object = None
        note: str = ""

    assert [list(config.steps) for config in arrived(Config, "steps={a:1,b:2},{b:2,a:1}")] == [["a", "b"], ["b", "a"]]
    assert [config.note for config in arrived(Config, "note=x,y", ignore=["note"])] == ["x", "y"]


def test_the_identity_holds_neither_secrets_nor_the_projects_place(monkeypatch):
    @dataclass
    class Config:
        data: Path = Path(__file__).with_name("data.txt")  # noqa: RUF009
        api_key: str = "${oc.env:MY_SETTING}"
        url: str = "https://${api_key}@example.invalid"

    monkeypatch.setenv("MY_SETTING", "made-up-1234")
    [cell] = planned(Config)[1].cells
    assert cell.settings["data"] == "<project>/tests/replab/data.txt" and "made-up" not in repr(cell)
    assert arrived(Config) == [Config(api_key="made-up-1234", url="https://made-up-1234@example.invalid")]


def test_a_one_element_array_is_logged_as_a_number(tmp_path):
    Run({}, 0, tmp_path).log(1, loss=np.array([0.5]), both=np.arange(2))
    assert json.loads((tmp_path / "curve.jsonl").read_text()) == {"step": 1, "loss": 0.5, "both": [0, 1]}


def test_defaults_that_do_not_fit_their_types_arrive_as_they_are():
    @dataclass
    class Config:
        steps: int = 1e4
        bounds: tuple[float, float] = (0, 1)
        hidden: tuple[int] = (64, 64)
        pairs: dict = field(default_factory=lambda: {(1, 2): 3})
        unknown: "NotImported" = None  # noqa: F821
        template: str = "${name} is"

    assert repr(arrived(Config, "hidden=[1,2,3]")) == repr([Config(hidden=(1, 2, 3))])


@pytest.mark.parametrize("value", [math.cos, Layer(), {"2": 2}, [[object()]]])
def test_a_python_value_that_no_override_can_write_is_refused(value):
    with pytest.raises(replab.InputError, match="cannot"):
        replab.study(Network)(function).sweep(activation=value, dry_run=True)


def test_what_cannot_be_called_as_a_study_is_refused_before_any_unit():
    def lone(config):
        return 1

    with pytest.raises(replab.InputError, match=r"lone\(config, run\)"):
        replab.study(Layer)(lone).sweep(dry_run=True)
    with pytest.raises(TypeError, match="takes a function"):
        replab.study(Layer)(partial(function))


@dataclass
class Untyped:
    anything: Any = None
    sizes: list[int] = field(default_factory=list)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("anything", (1, 2)),
        ("anything", {"a": (1, [2, (3,)])}),
        ("anything", {2, 3}),
        ("anything", Path("here")),
        ("anything", HTTPStatus.OK),
        ("sizes", (1, 2)),
    ],
)
def test_a_value_from_python_keeps_its_type(key, value):
    study = replab.study(Untyped)(function)
    reader = PythonReader(study)
    [unit] = Planner(reader).units([reader.override(key, value, sweeps=True)], [0])
    given = json.loads(json.dumps(vars(Given.to(unit, Path(), Path()))))
    assert repr(getattr(study.run_unit(Given(**given).as_run()), key)) == repr(value)


@dataclass
class Places:
    dir: str = "a"


@dataclass
class WithPlaces:
    data: Places = field(default_factory=Places)
    output_dir: str = "a"


def test_a_key_that_is_named_like_a_folder_sweeps():
    configs = arrived(WithPlaces, "data.dir=a,b", "output_dir=c,d")
    assert [config.data.dir + config.output_dir for config in configs] == ["ac", "ad", "bc", "bd"]


def test_a_grid_may_have_over_a_thousand_settings():
    assert len(list(product(parse(["a=range(40)", "b=range(40)", "seed=0"])))) == 1600


def test_a_refusal_in_python_is_short_and_in_pythons_spelling():
    with pytest.raises(replab.InputError) as caught:
        replab.study(Untyped)(function).sweep(code="again")
    assert caught.value._render_traceback_() == ['InputError: code="again": choose from check, rerun, keep']
    assert len(caught.traceback) <= 4
    assert in_python("add force=true or hydra.launcher.code=keep") == (
        'add force=True or **{"hydra.launcher.code": "keep"}'
    )
