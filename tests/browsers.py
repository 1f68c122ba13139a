"""Real browsers, with no screen. A test skips if its browser or that one's driver is missing."""

import os
import shutil

import pytest
from selenium import webdriver

_CHROMIUM = "headless disable-gpu disable-quic no-first-run disable-background-networking "
_CHROMIUM += "disable-component-update disable-sync disable-smooth-scrolling"


def _found(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"no {names[0]}")


def chromium():
    options, is_root = webdriver.ChromeOptions(), hasattr(os, "geteuid") and os.geteuid() == 0
    options.binary_location = _found("chromium")
    for flag in _CHROMIUM.split() + ["no-sandbox"] * is_root:
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(_found("chromedriver")))


def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = _found("firefox-esr", "firefox")
    options.add_argument("--headless")
    options.set_preference("general.smoothScroll", False)
    return webdriver.Firefox(options, webdriver.FirefoxService(_found("geckodriver")))
