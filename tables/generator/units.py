"""Units as the sources spell them, in the one form that gribzarr writes: `kg m-2 s-1`."""

import re

# Every symbol that may be written. UDUNITS reads many slips as something else (`ms-1` is "per
# millisecond", and `C` is the coulomb), so a symbol that is not here stops the generator.
SYMBOLS = set(
    """% Bq DU Hz J K MW N Pa S T V W byte cbar cm dBZ dam day degC degree eV ft g h hPa hft kA kft kg
    klux km knot m mW mg min mm mol nSv nT nm ppb ppm rad s sr ug um year""".split()  # noqa: SIM905
)
OTHER_SYMBOLS = {
    "Kg": "kg", "Mol": "mol", "bq": "Bq", "w": "W", "Joule": "J", "Kelvin": "K", "Dobson": "DU", "PA": "Pa",
    "d": "day", "hr": "h", "hour": "h", "sec": "s", "years": "year", "radian": "rad", "radians": "rad",
    "deg": "degree", "Deg": "degree", "Degree": "degree", "degrees": "degree", "gpm": "m", "Gpm": "m",
    "mb": "hPa", "kt": "knot", "FT": "ft", "M": "m", "gm": "g", "Microns": "um", "percent": "%",
    "PPB": "ppb", "ppbV": "ppb", "dBz": "dBZ", "dbZ": "dBZ", "Byte": "byte",
}  # fmt: skip
COUNTED = re.compile(r"(?i)^(number|person|flash(es)?) ?(?=[/m])")
DIMENSIONLESS = re.compile(
    r"(?i).*(code|=).*|(integer|index|numeric|table|categor|fraction( 0|$)).*|\(?(0|-1) ?(-|to|\.\.) ?\d+\)?"
    r"|-|dimensionless|non-dim|proportion|no unit|unitless|keine|justanumber|boolean|count|flag|type|ph"
)
# Spellings that no rule reads. An empty one is unknown, garbled, or has no form in UDUNITS.
SPELLINGS = {
    "": [
        "", "~", "?", "??", "???", "unknown", "Various", "Missing", "Reserved", "0", "-/+", "amount",
        "WxInfo", "CCITT IA5", "CCITTIA5", "image^data", "DBZ_MAX", "dBz ?", "fraction or mm", "Atm cm",
        "UnQCed Composite Reflectivity Mosaic (max ref)", "Millimetres*100 + number of stations",
        "ln(cbar)", "ln(kPa)", "m2/3 s-1", "m2/3s-1", "m**2/3 s**-1", "kg -2", "m2 2-1", "m2 2**-2",
        "m-2/s-2", "m s**-12", "m**2 s**-12", "s**-12", "kg m**-3 -1000", "dynamic m", "W/^2", "W/m^2/m^-9",
        "kg/m^2/TS", "Kg/m^2/TS", "Kg/m2/TS", "deg C per time step", "m s**-1 per time step",
        "psu per time step", "degreeday", "10**5 s**-1",
        "1/m^2*s/rad", "1/(s/m)", "kg kg-1m-3", "gkgm-2s-1",
    ],
    "m": ["m of water equivalent", "m AGL", "m MSL"],
    "km": ["km AGL", "km MSL"],
    "dam": ["10 gpm"],
    "m s-1": ["m of water equivalent s**-1", "ms-1", "ms*-1", "m s*-1", "m/S", "M/S"],
    "degC": ["C", "deg C", "Deg C", "deg c", "degrees C"],
    "K m s-1": ["m s**-1 deg C", "m s**-1 degC"],
    "degree": ["Degree true", "degree true", "Deg true", "deg true", "Deg. true", "deg. true",
               "degree coming from"],
    "degrees_north": ["Degree N", "deg N"],
    "degrees_east": ["Degree E", "deg E"],
    "1e-3": ["psu", "psu(numeric)"],
    "1e-3 day-1": ["psu/day", "psuperday"],
    "K day-1": ["degreeperday"],
    "day-1": ["Bites per day per person", "Bitesperdayperperson"],
    "s-1": ["l/s"],
    "1e-5 s-1": ["s-1 10-5"],
    "1e-7 s-2": ["10-7 s-2"],
    "1e-4 m": ["m 10-4"],
    "1e6 m3 s-1": ["106m3s-1"],
    "1e16 m-2": ["TECU"],
    "1e16 m-2 min-1": ["TECU/min"],
    "0.2 km-2 min-1": ["flash/km^2/5min"],
    "Pa": ["Pa(O3)", "Pa-3h"],
    "ug m-3": ["10^-6g/m^3", "(10^-6g/(m^3)", "(10**-6 g) m**-3"],
    "0.1 lg(re 1)": ["dB"],
    "lg(re 1 ug m-3)": ["log10((10**-6g) m**-3)", "log10(10^-6g/m^3)"],
    "lg(re 1 m2 s rad-1)": ["log10(m**2 s radian**-1)"],
    "lg(re 1 g m-3)": ["log10(g/m3)"],
    "lg(re 1 kg m-3)": ["log10(kg m**-3)", "log10(kg/m3)", "log10(kg/m^3)"],
    "kg m-2 s-1": ["kg C m**-2 s**-1", "kg/m^2/S", "Kg/m^2/S", "kg/m2s", "kg (m**2 s**-1)**-1",
                   "kg (m**2 s-1)**-1"],
    "kg kg-1 s-1": ["kg (kg s**-1)**-1", "kg/(kg/s)"],
    "K m2 kg-1 s-1": ["Km kg-1 s-1"],
    "m-1 s-1": ["(s m**-1)**-1"],
    "mg m-2": ["mg S/m**2"],
    "J m-2 K-1": ["J/m2K", "J/m^2*K"],
    "J m-2": ["Ws m**-2"],
    "W m-2": ["Jm-2s-1"],
    "W m-1": ["Wm-1"],
    "W m-3 sr-1": ["W m-**3 sr**-1"],
    "N m-3": ["Nm**-3"],
    "Bq s m-3": ["Bqs/m^3"],
    "kg m-2": ["kgm-2"],
    "kg m-1 s-1": ["kgm-1s-1"],
    "m2 s rad-1": ["m2srad-1"],
    "m-2 s-1 sr-1 eV-1": ["(m2 s sr eV/nuc)-1", "1/(m^2s*sr*eV/nuc)"],
}  # fmt: skip
BY_SPELLING = {spelling: form for form, spellings in SPELLINGS.items() for spelling in spellings}
TOKEN = re.compile(r"10\^-?\d+|(?P<name>[A-Za-z%]+|\))(?:\^?(?P<power>-?\d+))?|[\d.]+|[(/]")


def cf_form(spelling: str) -> str:
    """Empty where the units are unknown."""
    if spelling in BY_SPELLING:
        return BY_SPELLING[spelling]
    if DIMENSIONLESS.fullmatch(spelling):
        return "1"
    text = COUNTED.sub("", spelling).replace("**", "^").replace(" per ", "/")
    tokens = list(TOKEN.finditer(text))
    terms = []
    for symbol, power in product(tokens):
        if symbol[0].isdigit():
            assert power == 1, spelling
            terms += [] if symbol == "1" else [symbol.replace("10^", "1e")]
        else:
            assert symbol in SYMBOLS, f"{symbol!r} in {spelling!r} is no known unit"
            terms.append(symbol if power == 1 else f"{symbol}{power}")
    return " ".join(terms) or "1"


def product(tokens: list[re.Match[str]]) -> list[tuple[str, int]]:
    """Consume tokens up to a closing bracket, and give each symbol or number with its power."""
    terms: list[tuple[str, int]] = []
    sign = 1
    while tokens:
        token = tokens.pop(0)
        power = int(token["power"] or 1)
        if token["name"] == ")":
            return [(symbol, inner * power) for symbol, inner in terms]
        if token[0] == "(":
            terms += [(symbol, inner * sign) for symbol, inner in product(tokens)]
        elif token[0] != "/":
            symbol = token["name"] or token[0]
            terms.append((OTHER_SYMBOLS.get(symbol, symbol), power * sign))
        sign = -1 if token[0] == "/" else 1
    return terms
