"""A recipe: all the settings of a run, checked."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tfmill.base import InputError, nearest, secret, text
from tfmill.base.secret import Secret
from tfmill.config import secrecy, space, user_code
from tfmill.config.settings import Beam, Cloud, Data, Export, Gate, Health, Infer, Notify, Train, Transform, Tune

FORMAT = 1
_SECTIONS: dict[str, type[Any]] = {
    kind.__name__.lower(): kind
    for kind in (Data, Health, Transform, Train, Tune, Gate, Export, Infer, Beam, Notify, Cloud)
}
WITH_CODE = ("train.", "transform.", "tune.")  # the keys that may name the user's functions
KEYS = {f"{name}.{key.name}": key for name, kind in _SECTIONS.items() for key in dataclasses.fields(kind)}


@dataclass(frozen=True)
class Recipe:
    """What to train on, how, and in which work folder. Get one from `tfmill.load_recipe`."""

    name: str
    workdir: str
    data: Data
    train: Train
    gate: Gate
    export: Export
    beam: Beam
    health: Health
    notify: Notify
    cloud: Cloud
    transform: Transform = dataclasses.field(default_factory=Transform)
    tune: Tune = dataclasses.field(default_factory=Tune)
    infer: Infer = dataclasses.field(default_factory=Infer)

    @classmethod
    def build(cls, name: str, workdir: str, settings: Mapping[str, object]) -> "Recipe":
        """Checks settings, given as nested tables or dotted keys."""
        values: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
        for dotted, value in secrecy.with_public_path(dict(flatten(settings))).items():
            section, key, *entry = _known(dotted).split(".", 2)
            rule = KEYS[f"{section}.{key}"].metadata["rule"]
            try:
                checked = secrecy.guarded(dotted, rule.apply(value))
            except ValueError:
                given = "" if secrecy.is_secret(dotted, value) else f", not {value!r}"
                raise InputError(f"{dotted} must be {rule.expected}{given}.") from None
            if entry:
                values[section].setdefault(key, {})[entry[0]] = checked
            else:
                values[section][key] = checked
        secrecy.guarded("the work folder", workdir)
        recipe = cls(name, workdir, **{section: kind(**values[section]) for section, kind in _SECTIONS.items()})
        if recipe.cloud.model_registry and not (recipe.cloud.project and recipe.cloud.serving_image):
            raise InputError("cloud.model_registry needs cloud.project and cloud.serving_image.")
        if twice := sorted(set(recipe.data.rename.values()) & {*recipe.data.rename, *recipe.data.drop}):
            raise InputError(f"data.rename gives the name {twice[0]}, which is itself renamed or dropped.")
        space.of(recipe.tune)
        return recipe

    def trying(self, values: Mapping[str, Any]) -> "Recipe":
        """With these checked values for its `train` keys."""
        return dataclasses.replace(self, train=dataclasses.replace(self.train, **values))

    def variants(self) -> Iterator["Recipe"]:
        """Itself, and itself with each value that its search space lists."""
        yield self
        for key, options in space.of(self.tune).items():
            yield from (self.trying({key: one}) for one in (options if isinstance(options, list) else ()))

    def own_code(self, *sections: str) -> dict[str, object]:
        """The settings of these sections, with each of the user's files replaced by a hash of its content."""
        chosen = {key: value for key, value in self.settings().items() if key.partition(".")[0] in sections}
        return {key: user_code.replaced(value, user_code.fingerprint) for key, value in chosen.items()}

    def settings(self, secrets_as: Callable[[Secret], object] = str) -> dict[str, object]:
        """The settings that have a value, by dotted key. By default, a secret shows only as env:NAME."""
        given = flatten({section: dataclasses.asdict(getattr(self, section)) for section in _SECTIONS})
        return {key: secret.replaced(value, secrets_as) for key, value in given}

    def secrets(self) -> list[Secret]:
        found: list[Secret] = []
        self.settings(secrets_as=found.append)
        return found

    def own_secrets(self) -> list[Secret]:
        """Those that tfmill itself uses, and not the ones that it only passes on to pods."""
        return dataclasses.replace(self, cloud=Cloud()).secrets()

    def check_secrets(self) -> None:
        """Refuses a secret whose variable is not set, before any work is done."""
        for hidden in self.own_secrets():
            secrecy.revealed(hidden)

    def shown_settings(self) -> dict[str, object]:
        """For summaries: those that say how the model is made."""
        return {key: value for key, value in self.settings().items() if not key.startswith(("notify.", "cloud."))}

    def to_json(self) -> str:
        """Its secrets travel by reference, and only this process can follow one without its variable."""
        return text.inert_json(
            {"name": self.name, "workdir": self.workdir, "settings": self.settings(Secret.reference)}
        )


def flatten(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def _known(dotted: str) -> str:
    parts = dotted.split(".")
    key = KEYS.get(".".join(parts[:2]))
    if key and key.metadata.get("table") and len(parts) == 2:
        example = {"beam": "parallelism", "data": "kitten", "cloud": "AWS_ENDPOINT_URL", "tune": "learning_rate"}
        raise InputError(f"{dotted} needs a name after it, as in {dotted}.{example.get(parts[0], 'accuracy')}.")
    if key and (len(parts) == 2 or key.metadata.get("table")):
        return dotted
    same_ending = [known for known in KEYS if known.split(".")[1] == parts[-1]]
    hint = nearest(same_ending[0] if same_ending else ".".join(parts[:2]), KEYS)
    raise InputError(f"Unknown setting {dotted}.{hint or ' The settings are: ' + ', '.join(KEYS) + '.'}")
