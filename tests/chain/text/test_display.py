from chain.text.display import printable


def test_printable_text_keeps_letters_and_spells_out_controls():
    assert printable("Zoë 日本 \x1b[2J\n\x9b\u202e") == "Zoë 日本 \\x1b[2J\\n\\x9b\\u202e"
    assert printable("\u2028\u2029\u2067\x85\udc80") == "\\u2028\\u2029\\u2067\\x85\\udc80"
    ordinary = "山田\u3000太郎 1\u202f200\xa0€ \u0645\u200c\u062e\u200f 👩\u200d💻 \U0001fae9"
    assert printable(ordinary) == ordinary
