"""Builders of zip archives and of minimal `.xlsx` workbooks."""

import io
import zipfile
from xml.sax.saxutils import escape

RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def build_zip(contents_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_cell(reference, value):
    if isinstance(value, str):
        return f'<c r="{reference}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    return f'<c r="{reference}"><v>{value}</v></c>'


def build_workbook(*sheets, extra_row=""):
    members, entries, relationships = {}, "", ""
    for number, rows in enumerate(sheets, start=1):
        body = ""
        for row_number, row in enumerate(rows, start=1):
            cells = (build_cell(f"{chr(65 + index)}{row_number}", value) for index, value in enumerate(row))
            body += f'<row r="{row_number}">{"".join(cells)}</row>'
        members[f"xl/worksheets/sheet{number}.xml"] = f"<worksheet><sheetData>{body}{extra_row}</sheetData></worksheet>"
        entries += f'<sheet name="Sheet{number}" sheetId="{number}" r:id="rId{number}"/>'
        relationships += (
            f'<Relationship Id="rId{number}" Type="{RELATIONSHIPS}/worksheet" Target="worksheets/sheet{number}.xml"/>'
        )
    members["xl/workbook.xml"] = f'<workbook xmlns:r="{RELATIONSHIPS}"><sheets>{entries}</sheets></workbook>'
    members["xl/_rels/workbook.xml.rels"] = f"<Relationships>{relationships}</Relationships>"
    members["_rels/.rels"] = (
        f'<Relationships><Relationship Id="rId1" Type="{RELATIONSHIPS}/officeDocument" Target="xl/workbook.xml"/>'
        "</Relationships>"
    )
    return build_zip(members)
