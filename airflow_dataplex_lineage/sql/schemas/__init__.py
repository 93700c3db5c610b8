"""Works out the columns and types that a query gives, or that a script leaves each table with, without running it."""
