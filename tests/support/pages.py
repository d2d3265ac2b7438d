"""Reads the explorer's pages as text, for the tests that need no browser."""

import html
import re

import urllib3


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


class Page:
    def __init__(self, url):
        answer = urllib3.request("GET", url)
        self.status, self.html = answer.status, answer.data.decode().partition("<main>")[2]
        self.text = text_of(self.html)

    @property
    def heading(self):
        return text_of(re.search(r"(?s)<h1.*?</h1>", self.html)[0])

    @property
    def rows(self):
        """The text of each row, of the list that has pages if there is one."""
        listed = self.html.rpartition('id="rows"')[2]
        return [text_of(row) for row in re.findall(r"(?s)<li.*?</li>", listed)]

    def row(self, transaction_hash):
        (found,) = (row for row in self.rows if f"{transaction_hash[:12]} ·" in row)
        return found
