package pulumi

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

// logTime is the form of the time in a log's name. It is the CLI's local time.
const logTime = "20060102T150405"

// logPattern matches STACK-TIME.log, and under Pulumi Cloud STACK-TIME-UPDATE.log.
var logPattern = regexp.MustCompile(`^(.+)-(\d{8}T\d{6})(?:-(.+))?\.log$`)

// cliLog is the log of one command. Recent CLIs keep these in the user's Pulumi home. A CLI names its log when it has
// loaded the stack, and again when Pulumi Cloud lets its update begin. The content is encrypted, and is never read.
type cliLog struct {
	// stack is the stack's full name.
	stack    string
	updateID string
	named    time.Time
	written  time.Time
	// isOpen is set while its CLI runs, even in a container that reaperd cannot see into.
	isOpen bool
}

// logsOf lists the logs that the run's user has of the stack, and of the other stacks of its project. It fails if it
// cannot tell which of them are open.
func logsOf(run *report.Run, fullName string, zone *time.Location, processes tool.Processes) ([]cliLog, error) {
	home := storage.Folder{Path: run.Backend.Home, UID: run.UID}
	entries, err := home.List("logs")
	if err != nil {
		return nil, err
	}
	var logs []cliLog
	var keys []string
	for _, entry := range entries {
		match := logPattern.FindStringSubmatch(storage.Name(entry))
		// A command that has loaded no stack has the program's name in that place, and its pid in place of an update.
		if match == nil || (match[1] == name && match[3] != "") {
			continue
		}
		stack := strings.ReplaceAll(match[1], "+", "/")
		named, err := time.ParseInLocation(logTime, match[2], zone)
		if err == nil && path.Dir(stack) == path.Dir(fullName) {
			logs = append(logs, cliLog{stack: stack, updateID: match[3], named: named, written: entry.Modified})
			keys = append(keys, entry.Key)
		}
	}
	open, err := processes.BeingWritten(home, keys)
	if err != nil {
		return nil, err
	}
	for i := range logs {
		logs[i].isOpen = slices.Contains(open, keys[i])
	}
	return logs, nil
}

// logOfOrphans returns the log of the CLI that left the run's orphans. It returns false unless that is a log of the stack.
func logOfOrphans(run *tool.Run, logs []cliLog, fullName string) (cliLog, bool) {
	// Their CLI named its log before it started them, and has died.
	candidates := slices.DeleteFunc(slices.Clone(logs), func(log cliLog) bool {
		return log.isOpen || log.named.After(run.PluginsStarted.Add(startRounding)) || tool.Differ(run.Stack, path.Base(log.stack))
	})
	if len(candidates) == 0 {
		return cliLog{}, false
	}
	last := slices.MaxFunc(candidates, func(a, b cliLog) int { return a.named.Compare(b.named) })
	// An earlier CLI can wait at its prompt for any length of time before it starts its plugins. So its log is ruled out
	// only if it had fallen silent by then, while the last log went on.
	isRival := func(log cliLog) bool {
		isRuledOut := log.named.Before(last.named) && log.written.Before(run.PluginsStarted) && last.written.After(run.PluginsStarted)
		return log.stack != fullName && !isRuledOut
	}
	return last, !slices.ContainsFunc(candidates, isRival)
}
