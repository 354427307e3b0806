"""A report as a notebook shows it."""

import html

_END_OF_FIRST_PAGE = "</section>"  # Users' text is escaped, so none of it can read like this.


def first_page(report: str) -> str:
    """Later pages may show single records, which must not be saved in a notebook and shared with it.

    It is in a frame that runs nothing, so that neither side's styles reach the other.
    """
    page, end, _ = report.partition(_END_OF_FIRST_PAGE)
    framed = html.escape(f"{page}{end}</main></body></html>")
    style = "width:100%;height:48rem;border:0;resize:vertical"
    return f'<iframe sandbox title="The audit\'s first page" srcdoc="{framed}" style="{style}"></iframe>'
