"""The colours in which classes are shown, in their order and then round again. The server's page has them too."""

COLOURS = {
    "red": (255, 40, 40),
    "blue": (40, 120, 255),
    "yellow": (255, 220, 0),
    "green": (0, 200, 80),
    "purple": (190, 60, 255),
    "cyan": (0, 230, 230),
    "orange": (255, 140, 0),
    "pink": (255, 130, 190),
}
