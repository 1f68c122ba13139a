import browsers
import pytest


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox])
def browser(request):
    with request.param() as driver:
        driver.set_window_size(1300, 1000)
        yield driver
