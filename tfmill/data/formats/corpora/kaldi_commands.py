"""Finds the audio file in an entry of Kaldi's wav.scp. An entry may be a shell command, which is never run.

A command counts only if it gives the file's own audio, in whatever format and at whatever sample rate.
"""

import re
import shlex
from typing import NamedTuple

_SOX_TYPE = r"(-t|--type) (wav|wavpcm|flac|mp3|ogg|vorbis|sph|nist|aiff)"
_SOX_OUTPUT = rf"{_SOX_TYPE}|(-r|--rate|-b|--bits) ?[\d.]+k?|(-c|--channels) ?1|(-e|--encoding) [\w-]+|-[sLBDRGq]|-V\d"
_FFMPEG_GLOBAL = r"-nostdin|-hide_banner|-y|(-v|-loglevel) \w+"
_FFMPEG_OUTPUT = rf"{_FFMPEG_GLOBAL}|-f wav|-ar \d+k?|-ab \w+|-ac 1|-vn|(-acodec|-c:a) pcm_\w+"
_FLAC = r"-[cdsf]+|--stdout|--decode|--silent|--totally-silent"
# Each program's arguments, with FILE in place of the file. The group, if there is one, finds the channel.
_FORMS = {
    "cat": r"FILE",
    "flac": rf"(({_FLAC}) )*FILE( ({_FLAC}))*",
    "sph2pipe": r"((-f (wav|rif)|-p|-c (?P<channel>\d)) )*FILE",
    "sox": rf"(({_SOX_TYPE}|-[DRGq]|-V\d) )*FILE( ({_SOX_OUTPUT}))* -"
    r"( rate( -[qlmhv])? [\d.]+k?| channels 1| remix (-|(?P<channel>\d)))*",
    "ffmpeg": rf"(({_FFMPEG_GLOBAL}) )*-i FILE( ({_FFMPEG_OUTPUT}))* (-|pipe:1?)",
}
_AUDIO_SUFFIX = re.compile(r"\.[A-Za-z]\w{1,3}$")
_SHELL_SYNTAX = re.compile(r"[|;&<>`\n]|\$\(")
_ARCHIVE_OFFSET = re.compile(r":\d+$")


class Recording(NamedTuple):
    """The audio that an entry stands for."""

    path: str
    channel: int = 0  # the one that is picked, counted from 1; 0 for all


def parse(entry: str) -> Recording | None:
    """Returns an entry's file, or None if only Kaldi could tell what audio it gives.

    Example:
        >>> parse("flac -c -d -s /corpus/19-198-0001.flac |")
        Recording(path='/corpus/19-198-0001.flac', channel=0)
        >>> parse("sox a.wav -t wav - speed 0.9 |") is None
        True
    """
    if not entry.endswith("|"):
        return None if _ARCHIVE_OFFSET.search(entry) else Recording(entry.strip("\"'"))
    command = entry.removesuffix("|")
    try:
        program, *arguments = shlex.split(command)
    except ValueError:
        return None
    paths = list(filter(_AUDIO_SUFFIX.search, arguments))
    form = _FORMS.get(program.rpartition("/")[2])
    if not form or len(paths) != 1 or _SHELL_SYNTAX.search(command):
        return None
    match = re.fullmatch(form, " ".join("FILE" if argument in paths else argument for argument in arguments))
    return Recording(paths[0], int(match.groupdict().get("channel") or 0)) if match else None
