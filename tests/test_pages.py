import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from tfutils.pages import Heading, Table, plot, write_page

HOSTILE = '</svg><script>document.title="run"</script><img src=x> $\\frac{$ & 名前'


class Contents(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def write_hostile_page(path):
    bars = plot(HOSTILE, lambda axes: axes.barh([HOSTILE], [3]))
    write_page(path, HOSTILE, [HOSTILE, Heading(HOSTILE), Table([HOSTILE], [[HOSTILE]]), bars])


@pytest.mark.filterwarnings("error:Glyph")
def test_text_stays_text_in_a_browser(tmp_path, require):
    require(shutil.which("chromium"), "chromium is not installed")
    write_hostile_page(tmp_path / "page.html")
    command = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    shown = subprocess.run([*command, tmp_path / "page.html"], capture_output=True, text=True, timeout=120)
    contents = Contents(shown.stdout)
    assert contents.texts.count(HOSTILE) == 8  # title, h1, p, h2, th, td, caption and the plot's label
    assert "svg" in contents.tags
    assert not contents.tags & {"script", "img", "link"}


def test_the_same_data_gives_the_same_page(tmp_path):
    write_hostile_page(tmp_path / "first.html")
    write_hostile_page(tmp_path / "second.html")
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()
