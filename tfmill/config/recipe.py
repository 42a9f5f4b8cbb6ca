"""A recipe: all the settings of a run, checked."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tfmill.base import InputError, did_you_mean, secret, text
from tfmill.base.secret import Secret
from tfmill.config import search_space, secrecy, user_code
from tfmill.config.settings import Beam, Cloud, Data, Export, Gate, Health, Infer, Notify, Store, Train, Transform, Tune

FORMAT = 1  # of recipe files
_SECTIONS: dict[str, type[Any]] = {
    section.__name__.lower(): section
    for section in (Data, Health, Transform, Train, Tune, Gate, Export, Infer, Beam, Store, Notify, Cloud)
}
USER_CODE_PREFIXES = ("train.", "transform.", "tune.")  # of the keys that may name the user's functions
# Each key's dataclass field, by dotted name.
KEYS = {f"{name}.{field.name}": field for name, section in _SECTIONS.items() for field in dataclasses.fields(section)}
# For the message about a table that lacks an entry's name, by section.
_EXAMPLE_ENTRIES = {
    "data": "kitten",
    "tune": "learning_rate",
    "gate": "accuracy",
    "beam": "parallelism",
    "cloud": "AWS_ENDPOINT_URL",
}


@dataclass(frozen=True)
class Recipe:
    """What to train on, how, and in which work folder. Get one from `tfmill.load_recipe`.

    Besides `name` and `workdir`, it has one attribute for each section of a recipe file.

    Example:
        >>> recipe = tfmill.load_recipe("digits", settings={"train.epochs": 3})
        >>> recipe.train.epochs
        3
    """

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
    store: Store = dataclasses.field(default_factory=Store)

    @classmethod
    def build(cls, name: str, workdir: str, settings: Mapping[str, object]) -> "Recipe":
        """Checks settings and makes a recipe of them.

        Args:
            name: The recipe's name.
            workdir: The work folder's path or URL.
            settings: Nested tables, dotted keys, or a mix of both.

        Raises:
            InputError: If a key is unknown, a value breaks its key's rule, or two settings conflict.
        """
        values = _checked_by_section(settings)
        secrecy.protect("the work folder", workdir)  # refuses a password in its URL
        sections = {section: _SECTIONS[section](**values[section]) for section in _SECTIONS}
        recipe = cls(name, workdir, **sections)
        recipe._check_combinations()
        return recipe

    def _check_combinations(self) -> None:
        if self.cloud.model_registry and not (self.cloud.project and self.cloud.serving_image):
            raise InputError("cloud.model_registry needs cloud.project and cloud.serving_image.")
        new_names = set(self.data.rename.values())
        if chained := sorted(name for name in new_names if self.data.class_name(name) != name):
            raise InputError(f"data.rename gives the name {chained[0]}, which is itself renamed or dropped.")
        search_space.parse(self.tune)  # refuses a faulty one

    def with_train(self, values: Mapping[str, Any]) -> "Recipe":
        """Returns a copy with these values, which must be checked already, for its `train` keys."""
        return dataclasses.replace(self, train=dataclasses.replace(self.train, **values))

    def variants(self) -> Iterator["Recipe"]:
        """Yields this recipe, and a copy for each value that its search space lists."""
        yield self
        for key, dimension in search_space.parse(self.tune).items():
            if isinstance(dimension, list):
                yield from (self.with_train({key: value}) for value in dimension)

    def fingerprint_sections(self, *sections: str) -> dict[str, object]:
        """Returns the settings of these sections, with each of the user's files replaced by a hash of its content."""
        return {
            key: user_code.map_references(value, user_code.fingerprint)
            for key, value in self.settings().items()
            if key.partition(".")[0] in sections
        }

    def settings(self, secrets_as: Callable[[Secret], object] = str) -> dict[str, object]:
        """Returns the settings that have a value, by dotted key.

        Args:
            secrets_as: What to turn each secret into. By default, it shows only as env:NAME.
        """
        nested = {section: dataclasses.asdict(getattr(self, section)) for section in _SECTIONS}
        return {key: secret.map_secrets(value, secrets_as) for key, value in flatten(nested)}

    def secrets(self) -> list[Secret]:
        """Returns every secret in the settings."""
        secrets: list[Secret] = []
        self.settings(secrets_as=secrets.append)
        return secrets

    def used_secrets(self) -> list[Secret]:
        """Returns the secrets that tfmill itself uses, without those that it only passes on to pods."""
        return dataclasses.replace(self, cloud=Cloud()).secrets()

    def check_secrets(self) -> None:
        """Refuses a secret whose environment variable is not set, before any work is done."""
        for used in self.used_secrets():
            secrecy.reveal(used)

    def shown_settings(self) -> dict[str, object]:
        """Returns the settings that summaries show: those that say how the model is made."""
        hidden = ("store.", "notify.", "cloud.")
        return {key: value for key, value in self.settings().items() if not key.startswith(hidden)}

    def to_json(self) -> str:
        """Returns the recipe as JSON, which `shipping.unpack` reads.

        Secrets are written as references. Any other process needs their environment variables.
        """
        content = {"name": self.name, "workdir": self.workdir, "settings": self.settings(Secret.reference)}
        return text.json_without_placeholders(content)


def flatten(settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yields each value in nested tables with its dotted key. None is left out."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def _checked_by_section(settings: Mapping[str, object]) -> dict[str, dict[str, Any]]:
    """Returns the arguments of each section's dataclass."""
    values: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    for dotted, value in secrecy.split_private_url(dict(flatten(settings))).items():
        _check_key(dotted)
        section, key, *table_entry = dotted.split(".", 2)
        rule = KEYS[f"{section}.{key}"].metadata["rule"]
        try:
            checked = secrecy.protect(dotted, rule.apply(value))
        except ValueError:
            received = "" if secrecy.is_secret(dotted, value) else f", not {value!r}"
            raise InputError(f"{dotted} must be {rule.expected}{received}.") from None
        if table_entry:
            values[section].setdefault(key, {})[table_entry[0]] = checked
        else:
            values[section][key] = checked
    return values


def _check_key(dotted: str) -> None:
    parts = dotted.split(".")
    key = ".".join(parts[:2])
    has_entry = len(parts) > 2
    if key in KEYS:
        if KEYS[key].metadata.get("table", False) == has_entry:
            return
        if not has_entry:
            raise InputError(f"{dotted} needs a name after it, as in {dotted}.{_EXAMPLE_ENTRIES[parts[0]]}.")
    same_name = [known for known in KEYS if known.split(".")[1] == parts[-1]]  # perhaps in another section
    hint = did_you_mean(same_name[0] if same_name else key, KEYS) or f" The settings are: {', '.join(KEYS)}."
    raise InputError(f"Unknown setting {dotted}.{hint}")
