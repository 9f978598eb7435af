"""The limits on runs and requests. docs/limits.md lists them for users."""

MIB = 1024 * 1024

MAX_DIAGRAM_BYTES = 8 * MIB
MAX_REQUEST_BYTES = 16 * MIB
MAX_BUNDLE_BYTES = 64 * MIB  # of an apply, once decompressed
MAX_VARIABLES_BYTES = 16 * MIB  # all of one run's variables, as JSON
MAX_RESULT_BYTES = 16 * MIB  # what one task hands back
MAX_LOG_BYTES = 128 * MIB  # for each attempt
MAX_VALUE_DEPTH = 64
MAX_NUMBER_DIGITS = 1000
MAX_NAME_LENGTH = 64
MAX_KEY_LENGTH = 512
MAX_MESSAGE_NAME_LENGTH = 200
MAX_MESSAGE_BYTES = MIB  # of a message's variables, as JSON
MAX_KEPT_MESSAGES = 100_000  # for each tenant, of those that have matched nothing yet
MAX_KEPT_BYTES = 256 * MIB  # likewise
MORE_KEPT_FOR_CONDITIONS = 10_000  # past those limits, for messages whose name a condition has
MORE_BYTES_FOR_CONDITIONS = 32 * MIB
MAX_KEEP_DAYS = 90

MAX_DELIVERY_BYTES = MIB  # of what is sent to a webhook
MAX_FORM_FIELDS = 10_000
MAX_KEPT_DELIVERY_BYTES = 32_768  # a larger delivery is not kept as a sample
DELIVERIES_KEPT = 200  # for each webhook
REFUSALS_KEPT = 20  # for each webhook, on each server
SIGNATURE_TOLERANCE_SECONDS = 300

MAX_VISITS = 1_000_000  # in one run; it stops a flow that spins
MAX_LOOP_ITEMS = 500_000
MAX_CALL_DEPTH = 32
MAX_RETRIES = 1000
MAX_CAPACITY = 1_000_000  # of a resource
MAX_PRIORITY = 1_000_000
MAX_KEPT_FILE_BYTES = 100 * MIB  # a folder's history holds a copy of each version of a file up to this size
MAX_HISTORY_BYTES = 2048 * MIB  # past this, it copies only small files
MOST_VISITS_SHOWN = 1000  # in a run's `nodes`. Any more are read in pages
DEFAULT_LOOP_WIDTH = 1000  # passes of a parallel loop that are open at once
ATTEMPTS_AFTER_LOSS = 3

MAX_LINE_LENGTH = 16 * MIB  # of a file that is loaded, in characters
MAX_UNPACKING_RATIO = 250  # of an archive that is loaded. Real files reach about 100, and deflate's limit is 1,032
UNPACKED_FREELY_BYTES = 64 * MIB  # up to this size, any ratio will do
MAX_ARCHIVE_FILES = 10_000
MAX_WORKBOOK_BYTES = 256 * MIB
MAX_SHEET_CELLS = 30_000_000
MAX_SAMPLE_BYTES = 8 * MIB  # of a file whose load is previewed

COMMIT_BYTES = 4 * MIB  # a commit, or one run's part of it, is closed once it holds this much

MAX_WAIT_SECONDS = 600
MAX_GRANTS = 1000  # of a user, and also its groups, and a token's jobs or messages
MAX_WAITING_CHANGES = 1000  # of one tenant
