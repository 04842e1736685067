package web

import (
	"encoding/json"
	"net/http"

	"github.com/reaperd/reaperd/internal/recovery"
)

// maxRecordsBody limits the size of the records that a command may send in one request.
const maxRecordsBody = 2 << 20

// recoveryRecords answers with the asker's own records only, even with public_status, because a record is enough to
// unlock a stack.
func recoveryRecords(options Options) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(options.Records(ViewerOf(r).UID)) // It fails only if the asker has gone.
	}
}

// learnRecords takes in what the asker's `recover` or `unlock` has found.
func learnRecords(options Options) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var records []recovery.Record
		if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRecordsBody)).Decode(&records) != nil {
			http.Error(w, "the body is not a list of records", http.StatusBadRequest)
			return
		}
		options.Learn(ViewerOf(r).UID, records)
	}
}
