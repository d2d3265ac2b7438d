"""Which of a workbook's number formats show the number itself."""

import pytest

from wallet.tables.number_formats import number_format


@pytest.mark.parametrize(
    ("code", "decimals", "currency"),
    [
        ("General", None, ""),
        ("@", None, ""),
        ("0", 0, ""),
        ("#.##", 2, ""),
        (".00", 2, ""),
        ("#,##0.00;[Red]-#,##0.00", 2, ""),
        (r"#,##0.00_ ;[Red]\-#,##0.00\ ", 2, ""),
        ("#,##0;(#,##0);", 0, ""),
        ("0.00;@", 2, ""),
        (r"#\ ##0.00", 2, ""),
        ("#'##0.00", 2, ""),
        (r"##\,##\,##0", 0, ""),
        (r"[>=10000000]##\,##\,##\,##0;[>=100000]##\,##\,##0;##,##0", 0, ""),
        (
            r'[>=10000000]"₹"\ ##\,##\,##\,##0.00;[>=100000]"₹"\ ##\,##\,##0.00;"₹"\ ##,##0.0',
            1,
            "₹",
        ),
        ("[Red][<0]-0.00;0.00", 2, ""),
        (r'_(* #,##0_);_(* \(#,##0\);_(* "-"_);_(@_)', 0, ""),
        (r'_-* #,##0.00\ "€"_-;\-* #,##0.00\ "€"_-;_-* "-"??\ "€"_-;_-@_-', 2, "€"),
        (r'_-* #,##0.00\ _€_-;\-* #,##0.00\ _€_-;_-* "-"??\ _€_-;_-@_-', 2, ""),
        (r'_-[$$-409]* #,##0.00_ ;_-[$$-409]* \-#,##0.00\ ;_-[$$-409]* "-"??_ ;_-@_ ', 2, "$"),
        ("$#,##0.00", 2, "$"),
        ('"R$" #,##0.00', 2, "R$"),
        (r"#,##0.00\ [$zł-415]", 2, "zł"),
        ('#,##0.00 "kr."', 2, "kr."),
        ("[$CHF] #,##0.00", 2, "CHF"),
        ("[$R-1C09]#,##0", 0, "R"),
        ('#,##0 "USD"', 0, "USD"),
        ("[$-409]#,##0.00", 2, ""),
    ],
)
def test_digits_with_a_currency_or_padding_around_them_are_plain(code, decimals, currency):
    shown = number_format(code)
    assert (shown.is_plain, shown.decimals, shown.currency) == (True, decimals, currency)


@pytest.mark.parametrize(
    "code",
    [
        *(r"0\.00", '0"."00', '0","00', r"0\.000", r"0\,000", "0 00", r"#\,##", "0_.00", "0.0.0"),
        *(r"\-#,##0.00", "-0", "(0)", "0-", "*-0", "*00", '"."0', r"\,00", '"1"0', '0"000"', "0!0"),
        *('0.00"%"', "0%", "0.00E+00", "# ?/?", "#,##0,", "0.0,,", '0"k"', '0 "Mio"', '0"M€"'),
        *('0" cents"', '0"¢"', '0.00" DR"', "0[$%-409]", "0[$000]", "0[$k]", "[$-F800]0"),
        *(";;;", '"5"', "0;0;5", "0;0%", "0;;", '0;0;0;"5"', "0;0;0;0", "[White]0", "[DBNum1]0"),
        *("[>100]0;-0", r"[<1000]0;0\.00", '[>9]"$"0;"€"0', "[=5]0;[=6]0;0%", "[built-in 59]"),
    ],
)
def test_any_other_format_is_not_plain(code):
    assert not number_format(code).is_plain


@pytest.mark.parametrize(
    ("code", "is_date", "least_digits"),
    [("d-mmm;@", True, 0), ('0 "days; monthly"', False, 1), ('"INV-"0000', False, 4)],
)
def test_a_format_that_is_not_plain_still_shapes_a_memo_or_an_id(code, is_date, least_digits):
    assert (number_format(code).is_date, number_format(code).least_digits) == (
        is_date,
        least_digits,
    )
