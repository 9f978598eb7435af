"""A fund's database, and the files that others send it. Days are numbers such as 20250930, and money is in cents."""

from .books import Books

TABLES = [
    "trade (day integer, id text, symbol text, quantity integer, cents integer, primary key (day, id))",
    "price (day integer, symbol text, cents integer, primary key (day, symbol))",
    "subscription (day integer, investor text, cents integer, primary key (day, investor))",
    "position (day integer, symbol text, quantity integer, primary key (day, symbol))",
    "cash (day integer primary key, cents integer)",
    "holding (day integer, symbol text, cents integer not null, primary key (day, symbol))",
    "fee (day integer primary key, cents integer)",
    "nav (day integer primary key, cents integer, per_10000_units integer)",  # in whole yuan
    "deal (day integer, investor text, units integer, primary key (day, investor))",
    "closing (day integer primary key, cash_cents integer, units integer)",
]
OPENING_DAY, OPENING_CASH_CENTS, OPENING_UNITS = 20250926, 250_000_000, 8_000_000
OPENING_POSITIONS = {"600519": 2_000, "000001": 150_000, "601318": 40_000}

FILES = {
    20250929: {
        "clearing": "id,symbol,quantity,price\nF1,600519,300,1438.50\nF2,000001,-20000,11.41\n",
        "prices": "symbol,price\n600519,1460.86\n000001,11.37\n601318,55.47\n300750,397.37\n",
        "orders": "investor,amount\nI001,50000.00\nI002,1234.56\n",
    },
    20250930: {
        "clearing": "id,symbol,quantity,price\nF3,300750,1200,399.15\nF4,601318,-500,55.30\n",
        "prices": "symbol,price\n600519,1443.99\n000001,11.34\n601318,55.11\n300750,402.07\n",
        "orders": "investor,amount\nI001,20000.00\nI003,880000.00\n",
    },
}
# The first file for 20250930 had dropped a zero from F4, and left out F5.
CORRECTED_CLEARING = "id,symbol,quantity,price\nF3,300750,1200,399.15\nF4,601318,-5000,55.30\nF5,600519,400,1459.00\n"


class Fund:
    def __init__(self, path, outbox):
        self.books = Books(path, TABLES)
        self._outbox = outbox
        self.books.execute("insert into closing values (?, ?, ?)", OPENING_DAY, OPENING_CASH_CENTS, OPENING_UNITS)
        for symbol, quantity in OPENING_POSITIONS.items():
            self.books.execute("insert into position values (?, ?, ?)", OPENING_DAY, symbol, quantity)

    def send(self, day, **files):
        for name, text in files.items():
            (self._outbox / f"{name}_{day}.csv").write_text(text, "utf-8")
