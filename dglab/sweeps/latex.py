"""Write a user's text so that plain LaTeX, with no package, compiles it."""

import unicodedata

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho varsigma sigma tau"
_GREEK += " upsilon phi chi psi omega"
_SMALL_GREEK = {chr(ord("α") + place): name for place, name in enumerate(_GREEK.split())}
_CAPITAL_GREEK = {letter: _SMALL_GREEK[letter.lower()].title() for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"}
_SIGNS = {"≥": "geq", "≤": "leq", "≠": "neq", "≈": "approx", "±": "pm", "×": "times", "÷": "div", "·": "cdot"}
_SIGNS |= {"→": "rightarrow", "←": "leftarrow", "↑": "uparrow", "↓": "downarrow", "∞": "infty", "∈": "in", "√": "surd"}
_SIGNS |= {"∇": "nabla", "∂": "partial", "\N{MICRO SIGN}": "mu", "\N{SCRIPT SMALL L}": "ell"}
_LETTERS = {"ß": "ss", "ø": "o", "Ø": "O", "æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE", "ł": "l", "Ł": "L", "…": "ldots"}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)

_ESCAPES = (
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "-": "{-}"}
    | {letter: f"$\\{name}$" for letter, name in (_SMALL_GREEK | _CAPITAL_GREEK | _SIGNS).items()}
    | {letter: f"\\{name}{{}}" for letter, name in _LETTERS.items()}
    | {"\N{GREEK SMALL LETTER OMICRON}": "$o$", "−": "$-$", "–": "--", "—": "---", "’": "'", "°": r"$^\circ$"}
)


def as_latex(text: str) -> str:
    """Escape `text`. A character that plain LaTeX can't set, such as a Chinese one, becomes its code: [U+732B]."""
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isspace():
        return " "
    if character.isascii() and character.isprintable():
        return character
    kind = unicodedata.decomposition(character)
    plain = unicodedata.normalize("NFKD", character)  # "é" gives "e" and an accent, and "²" gives "2"
    if plain.isascii() and plain.isalnum() and kind.startswith("<super>"):
        return f"$^{{{plain}}}$"
    if plain.isascii() and plain.isalnum() and kind.startswith("<sub>"):
        return f"$_{{{plain}}}$"
    if len(plain) == 2 and plain[0].isascii() and plain[0].isalpha() and plain[1] in _ACCENTS:
        return f"\\{_ACCENTS[plain[1]]}{{{plain[0]}}}"
    return f"[U+{ord(character):04X}]"
