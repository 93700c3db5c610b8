"""BigQuery's refusals."""

STATUSES = {
    "accessDenied": 403,
    "backendError": 503,
    "duplicate": 409,
    "internalError": 500,
    "notFound": 404,
    "quotaExceeded": 403,
    "rateLimitExceeded": 403,
}


class Refusal(Exception):
    def __init__(self, reason, message, status=None):
        super().__init__(message)
        self.status = status or STATUSES.get(reason, 400)
        self.details = []
        self.proto = {"reason": reason, "message": message}

    def body(self):
        return {"error": {"code": self.status, "message": str(self), "errors": [self.proto], "details": self.details}}
