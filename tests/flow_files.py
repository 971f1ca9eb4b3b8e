import textwrap


def write_flows(folder, text, name="shop", **files):
    """`text` is what stands below `flows:`, which is line 1. A file's name has `_` for its dot."""
    folder.mkdir(exist_ok=True)
    for file, content in files.items():
        (folder / ".".join(file.rsplit("_", 1))).write_text(textwrap.dedent(content))
    path = folder / f"{name}.yaml"
    path.write_text("flows:\n" + textwrap.indent(textwrap.dedent(text).lstrip("\n"), "  "))
    return path
