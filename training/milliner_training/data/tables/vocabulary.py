"""What a column's name says about it. Values alone cannot tell a customer from a shop."""

import functools
import re
import unicodedata

from milliner_models.columns.matching import name_words


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Those whom rows are about. An app asks about new ones.
SUBJECTS = _set(
    "account acct animal applicant athlete borrower case child client cust customer donor email "
    "emp employee family household individual learner member participant pat patient person "
    "policyholder pupil respondent session speaker student subj subject subscriber user visitor "
    "volunteer worker cliente kunde kunden klant paciente paziente usuario utente utilisateur"
)
# Places and goods. An app asks about the same ones again, so they are worth learning.
FIXTURES = _set(
    "agency agent airline airport area article block borough branch brand campaign carrier cat "
    "category cell center centre channel city class clinic company country county course dealer "
    "department depot dept dest destination diagnosis district flight genre group hospital hotel "
    "hub item job line location make manufacturer market merchant model movie municipality "
    "neighborhood neighbourhood occupation office origin outlet plan plant postal postcode product "
    "province region restaurant route school sector segment seller shop site sku state station "
    "status stop store street suburb supplier team town tract type vendor venue ward warehouse zip "
    "zipcode zone cep cp filiale loja magasin plz tienda"
)
# What follows either to make the name of its identifier.
KEYS = _set("code guid hash id identifier idx key name no nr num number nummer ref uuid")
# What a data set records about each of its files, beside the answer.
FILE_FACTS = _set(
    "annotator author bytes camera channels comment comments copyright credit date device duration "
    "end file filename fold folder format hash height licence license md5 note notes partition "
    "path photographer rate recordist remark remarks seconds set source split start subset take "
    "time timestamp url usage verified width"
)

# Dates that describe someone or lie ahead, and do not say when a row happened.
OTHER_DATES = _set(
    "birth birthdate birthday born built deadline dob due expiration expires expiry founded "
    "maturity geburtsdatum geburtstag geboortedatum nacimiento naissance nascimento nascita"
)
# These say when a row happened only in a table that follows their order.
ORIGINS = _set("employed hire hired issued manufacture manufactured release released since")
YEARS, MONTHS = _set("year yr yyyy"), _set("month mo mnth mon mm")
DAYS = _set("day dd dom")

COUNTS = _set(
    "accidents calls children claims clicks cnt count counts defects goals items orders "
    " purchases qty quantity tickets total units visits"
)
# These begin the name of a count, and end that of a code.
NUMBER_OF = _set("n nb num number")
CLASSES = _set(
    "category class cluster code digit grade group id kind label level priority rank rating "
    "segment severity stage state status tier type"
)

_JOINED = {noun + key: (noun, key) for noun in SUBJECTS | FIXTURES for key in KEYS}
_ACCENTS = re.compile("[\u0300-\u036f]")


@functools.lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """`customerID`, `Customer Id` and `customerid` all give `customer` and `id`."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", name))
    words = name_words(plain).split()
    return tuple(part for word in words for part in _JOINED.get(word, (word,)))
