"""What describes a YOLO data set: Ultralytics' data.yaml, or Darknet's and labelImg's list of class names."""

import functools
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

from tfmill.base import InputError, short_list, text
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.common import documents
from tfmill.data.formats.file_names import base_name, folder_of, stem

if TYPE_CHECKING:
    import yaml

_ROLE_BY_KEY = {"train": "train", "val": "eval", "valid": "eval", "validation": "eval", "test": "test"}
_USUAL_STEMS = ("data", "dataset")
_USUAL_NAME_LISTS = ("obj.names", "classes.txt", "classes.names", "_darknet.labels")
_MAX_YAML_FILES = 32  # that are opened, the nearest to the root first
_NULL = "tag:yaml.org,2002:null"


class Config(NamedTuple):
    """The content of a data.yaml.

    Attributes:
        file: Its name in the tree.
        names: The classes by id. It is empty if only their number is given.
        base: The folder that the paths start from, as it is written.
        paths: For each role, the folders and the lists of its images, as they are written.
        has_keypoints: Whether the data is for pose estimation.
    """

    file: str
    names: dict[int, str]
    base: str
    paths: dict[str, list[str]]
    has_keypoints: bool


def is_yaml(name: str) -> bool:
    """Returns whether the name has YAML's suffix."""
    return name.lower().endswith((".yaml", ".yml"))


def yaml_files(tree: Tree) -> list[str]:
    """Returns the tree's YAML files."""
    return list(filter(is_yaml, documents.names_in(tree)))


def is_name_list(name: str) -> bool:
    """Returns whether a file of this name lists classes."""
    return base_name(name).lower() in _USUAL_NAME_LISTS or name.lower().endswith(".names")


def find(tree: Tree, data: Data) -> Config | None:
    """Returns the configuration that the user pointed at, or else the tree's only one, if it has any.

    Raises:
        InputError: If it is damaged, or there are several.
    """
    files = [tree.focus] if is_yaml(tree.focus) else sorted(yaml_files(tree), key=lambda name: name.count("/"))
    configs = list(filter(None, (_read(tree, file, data) for file in files[:_MAX_YAML_FILES])))
    if len({repr(config._replace(file=folder_of(config.file))) for config in configs}) > 1:
        shown = short_list([config.file for config in configs])
        raise InputError(f"{tree.shown} has several YOLO configurations: {shown}. Point at the one that is meant.")
    return configs[0] if configs else None


class NameLists:
    """The lists of class names in a tree. labelImg writes one into each folder, and their ids may differ.

    Attributes:
        used: The lists that have been read.
    """

    def __init__(self, tree: Tree, data: Data) -> None:
        self._tree = tree
        self._data = data
        self._by_folder = defaultdict(list)
        for name in filter(is_name_list, tree.names):
            self._by_folder[folder_of(name)].append(name)
        self.used: dict[str, dict[int, str]] = {}
        self.for_folder = functools.cache(self._for_folder)

    def _for_folder(self, folder: str) -> dict[int, str]:
        """Returns the classes of the label files in a folder, by the nearest list above them or else by any."""
        while folder and folder not in self._by_folder:
            folder = folder_of(folder)
        files = self._by_folder.get(folder) or [name for names in self._by_folder.values() for name in names]
        files = [file for file in files if base_name(file).lower() in _USUAL_NAME_LISTS] or files
        lists = {file: dict(enumerate(documents.listed(self._tree, file, self._data))) for file in files}
        if len(set(map(repr, lists.values()))) > 1:
            raise InputError(f"In {self._tree.shown}, {short_list(files)} list different classes. Keep only one.")
        self.used |= lists
        return lists[files[0]] if files else {}


def _read(tree: Tree, file: str, data: Data) -> Config | None:
    """Values are taken from YAML's nodes as they are written. Loaded, a class called `no` would be False."""
    import yaml

    try:
        document = yaml.compose(text.read_text(tree.path(file), data.encoding), yaml.SafeLoader)
    except (yaml.YAMLError, InputError) as error:
        if file == tree.focus or stem(file) in _USUAL_STEMS:
            raise InputError(f"Cannot read {file} as YAML: {' '.join(str(error).split())}") from error
        return None
    if not isinstance(document, yaml.MappingNode):
        return None
    fields = {str(key.value): node for key, node in document.value if node.tag != _NULL}
    paths: dict[str, list[str]] = defaultdict(list)
    for key in filter(fields.__contains__, _ROLE_BY_KEY):
        paths[_ROLE_BY_KEY[key]] += _texts(fields[key])
    if "names" not in fields and not ("nc" in fields and paths):
        return None
    names = _names(fields["names"], file) if "names" in fields else {}
    base = "".join(_texts(fields["path"])) if "path" in fields else ""
    return Config(file, names, base, dict(paths), "kpt_shape" in fields)


def _texts(node: "yaml.Node") -> list[str]:
    """Returns a value's text, or that of each value in a list."""
    nodes = node.value if isinstance(node.value, list) else [node]
    values = [getattr(one, "value", None) for one in nodes]  # a mapping's entries are pairs, and have none
    return [text.normalize_name(value.strip()) for value in values if isinstance(value, str) and value]


def _names(node: "yaml.Node", file: str) -> dict[int, str]:
    import yaml

    if isinstance(node, yaml.SequenceNode) and len(_texts(node)) == len(node.value):
        return dict(enumerate(_texts(node)))
    if isinstance(node, yaml.MappingNode):
        pairs = [(str(key.value), _texts(name)) for key, name in node.value]
        if all(key.isdecimal() and len(name) == 1 for key, name in pairs):
            return dict(sorted((int(key), name[0]) for key, name in pairs))
    raise InputError(f"In {file}, line {node.start_mark.line + 1}: names must be a list, or lines such as `0: cat`.")
