"""Files as bytes, zips and spreadsheets among them."""

import io
import zipfile


def written(write, *arguments, **keywords):
    content = io.BytesIO()
    write(content, *arguments, **keywords)
    return content.getvalue()


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in files.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)  # with a fixed date
    return content.getvalue()


def workbook_parts(**sheets):
    """Each sheet is a dict of rows by number, and each row a dict of values by column letter."""

    def cell(place, value):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        return f'<c r="{place}"><v>{value}</v></c>'

    def row(number, cells):
        return (
            f'<row r="{number}">{"".join(cell(f"{at}{number}", value) for at, value in cells.items())}</row>'
        )

    listing = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
    links = "".join(
        f'<Relationship Id="{name}" Target="worksheets/{name}.xml" Type="x/worksheet"/>' for name in sheets
    )
    files = {
        "xl/workbook.xml": f"<workbook><sheets>{listing}</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        "_rels/.rels": '<Relationships><Relationship Id="a" Target="xl/workbook.xml" '
        'Type="x/relationships/officeDocument"/></Relationships>',
    }
    for name, rows in sheets.items():
        body = "".join(row(*item) for item in rows.items())
        files[f"xl/worksheets/{name}.xml"] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
    return files
