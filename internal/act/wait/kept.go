package wait

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/reaperd/reaperd/internal/state"
	"github.com/reaperd/reaperd/internal/view/terminal"
	"github.com/reaperd/reaperd/pkg/policy/updates"
)

// keptOutput prints the output of cancels as it comes.
type keptOutput struct {
	cancels state.Cancels
	// printed counts the bytes that are done with, by the name of the cancel.
	printed map[string]int64
}

// print writes what is new in the wanted cancels, and describes those that are still under way.
func (k keptOutput) print(out *terminal.Printer, wants func(state.Cancel) bool) (underWay []string, err error) {
	cancels, err := k.cancels.List()
	if errors.Is(err, fs.ErrPermission) {
		return nil, nil // The folder is another user's, so none of the caller's cancels is in it.
	}
	if err != nil {
		return nil, err
	}
	for _, cancel := range cancels {
		if !wants(cancel) || isAboveCaller(cancel) {
			continue
		}
		output, isUnderWay, err := cancel.Read(k.printed[cancel.Name])
		if errors.Is(err, fs.ErrNotExist) {
			continue // It has just ended with no output.
		}
		if err != nil {
			return nil, err
		}
		if isUnderWay {
			underWay = append(underWay, "the cancel in "+cancel.Runs[0].Directory)
			output = output[:bytes.LastIndexByte(output, '\n')+1]
		}
		if !cancel.IsOfThisJob() {
			continue
		}
		printAsText(out, string(output))
		if err := out.Err(); err != nil {
			return nil, err
		}
		k.printed[cancel.Name] += int64(len(output))
		if !isUnderWay {
			cancel.Remove()
		}
	}
	return underWay, nil
}

// isAboveCaller is true in a trap of the cancelled script, where each would wait for the other.
func isAboveCaller(cancel state.Cancel) bool {
	return cancel.Mark != "" && strings.HasPrefix(os.Getenv(updates.ExecVariable), cancel.Mark)
}

// printAsText drops colours, which the printer would spell out as it does every other control code.
func printAsText(out *terminal.Printer, output string) {
	colour := regexp.MustCompile(`\x1b\[[0-9;]*m`)
	for line := range strings.Lines(colour.ReplaceAllString(output, "")) {
		out.Linef("%s", strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
	}
}
