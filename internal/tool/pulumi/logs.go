package pulumi

import (
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// logTime is the form of the time in a log's name. It is the CLI's local time.
const logTime = "20060102T150405"

// logName is what the name of a log says: STACK-TIME.log, or under Pulumi Cloud STACK-TIME-UPDATE.log. Recent CLIs keep a
// log of each command in the user's Pulumi home. Their content is never read.
type logName struct {
	opened   time.Time
	updateID string
}

// logsOf lists the logs that the run's user has of a stack. It returns false if their CLI is not known to keep logs.
func logsOf(run *report.Run, fullName string, zone *time.Location) ([]logName, bool) {
	entries, _ := storage.Folder{Path: run.Backend.Home, UID: run.UID}.List("logs") // Without them, the stricter proof applies.
	var logs []logName
	for _, entry := range entries {
		rest, isOfStack := strings.CutPrefix(storage.Name(entry), strings.ReplaceAll(fullName, "/", "+")+"-")
		stamp, updateID, _ := strings.Cut(strings.TrimSuffix(rest, ".log"), "-")
		opened, err := time.ParseInLocation(logTime, stamp, zone)
		if isOfStack && err == nil {
			logs = append(logs, logName{opened: opened, updateID: updateID})
		}
	}
	return logs, len(entries) > 0
}
