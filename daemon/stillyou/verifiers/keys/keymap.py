"""The keys as the model knows them, from W3C `KeyboardEvent.code` names and from legacy `keyCode` numbers."""

from string import ascii_uppercase

# Keys of prose are numbered from 1; the encoder takes 0 for an empty row.
EMPTY, UNKNOWN = 0, 1
# These never become strokes.
SHIFT, CHORD, OTHER = -1, -2, -3

_PROSE: dict[str, list[int | str]] = {
    **{f"Key{letter}": [ord(letter)] for letter in ascii_uppercase},
    "Space": [32],
    "Backspace": [8],
    "Enter": [13],
    "CapsLock": [20],
    "Period": [190],
    "Comma": [188],
    "Quote": [222],
    "Slash": [191],
    "Minus": [189, 173],
    "Semicolon": [186, 59],
    "Equal": [187, 61],
    "BracketLeft": [219],
    "BracketRight": [221],
    "Backslash": [220],
    "Backquote": [192],
}
KEY_COUNT = 2 + len(_PROSE)

_NAMED_OTHERS = """Tab Escape Delete Insert Home End PageUp PageDown ArrowLeft ArrowRight ArrowUp ArrowDown ContextMenu
PrintScreen ScrollLock Pause NumLock NumpadAdd NumpadSubtract NumpadMultiply NumpadDivide NumpadDecimal NumpadComma
NumpadEqual NumpadEnter Fn AudioVolumeMute AudioVolumeDown AudioVolumeUp VolumeMute VolumeDown VolumeUp MediaPlayPause
MediaStop MediaTrackNext MediaTrackPrevious BrowserBack BrowserForward BrowserRefresh Convert NonConvert KanaMode
Lang1 Lang2"""
_OTHERS: list[int | str] = [
    *_NAMED_OTHERS.split(),
    *(f"{row}{digit}" for row in ("Digit", "Numpad") for digit in range(10)),
    *(f"F{number}" for number in range(1, 25)),
    *(9, 12, 19, 27, 93, 144, 145, *range(33, 58), *range(96, 136), *range(166, 169), *range(174, 184)),
]
_CHORDS = [f"{name}{side}" for name in ("Control", "Alt", "Meta", "OS") for side in ("Left", "Right")]

# A code that is not listed is UNKNOWN and so is scored on its timing: no strange code hides prose.
KEYS: dict[int | str, int] = {
    **{code: key for key, (name, numbers) in enumerate(_PROSE.items(), 2) for code in [name, *numbers]},
    **dict.fromkeys(["ShiftLeft", "ShiftRight", 16], SHIFT),
    **dict.fromkeys([*_CHORDS, 17, 18, 91, 92, 224, 225], CHORD),
    **dict.fromkeys(_OTHERS, OTHER),
}
