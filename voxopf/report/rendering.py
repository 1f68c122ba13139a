"""What the HTML pages share: their templates, and the filters that those use."""

import base64
from urllib.parse import quote

from voxopf.core.errors import optional

_jinja = optional("jinja2", "a report")
_TEMPLATES = _jinja.Environment(
    loader=_jinja.PackageLoader("voxopf.report"), autoescape=True, trim_blocks=True
)
_TEMPLATES.filters["base64"] = lambda content: base64.b64encode(content).decode()
_TEMPLATES.filters["link"] = lambda path: quote(f"./{path.as_posix()}", errors="surrogateescape")
_TEMPLATES.filters["urlencode"] = lambda text: quote(text, errors="backslashreplace")
_TEMPLATES.policies["json.dumps_kwargs"] = {
    "separators": (",", ":"),
    "default": _TEMPLATES.filters["base64"],
}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
