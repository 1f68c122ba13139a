"""Real browsers, with no screen. A test skips if its browser or that one's driver is missing."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.common import JavascriptException
from selenium.webdriver.support.wait import WebDriverWait

_CHROMIUM = "headless disable-gpu disable-quic no-first-run disable-background-networking "
_CHROMIUM += "disable-component-update disable-sync disable-smooth-scrolling"


def _found(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"no {names[0]}")


def chromium(profile=None, downloads=None):
    options, is_root = webdriver.ChromeOptions(), hasattr(os, "geteuid") and os.geteuid() == 0
    options.binary_location = _found("chromium")
    for flag in _CHROMIUM.split() + ["no-sandbox"] * is_root:
        options.add_argument(f"--{flag}")
    if profile:
        options.add_argument(f"--user-data-dir={profile}")
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    return webdriver.Chrome(options, webdriver.ChromeService(_found("chromedriver")))


def firefox(profile=None, downloads=None):
    options = webdriver.FirefoxOptions()
    options.binary_location = _found("firefox-esr", "firefox")
    options.add_argument("--headless")
    options.set_preference("general.smoothScroll", False)
    if profile:
        options.arguments.extend(["--profile", str(profile)])
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(downloads))
    return webdriver.Firefox(options, webdriver.FirefoxService(_found("geckodriver")))


def one(browser, selector):
    return browser.find_element("css selector", selector)


def until(browser, script):
    """Return the script's value once it is true. The page may be changing meanwhile."""
    wait = WebDriverWait(browser, 30, 0.05, ignored_exceptions=[JavascriptException])
    return wait.until(lambda _: browser.execute_script(f"return {script}"))
