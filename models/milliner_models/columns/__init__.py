"""The types of column that a table may have: a folder for each, and `base.ColumnType` for all.

| In a type's folder | Holds                                                             |
| `column`           | the class, which is all that the rest of Milliner calls           |
| `grammar`          | what one cell means, in plain Python, worked out once for a shape |
| `series`           | the same for a whole Polars column, as far as that is quicker     |
| `inference`        | how training recognises the type and what it stores in the schema |

A class imports the last two only when it needs them, since a server reads JSON without Polars.
"""
