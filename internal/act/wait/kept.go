package wait

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"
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
	// secrets holds the values that the output has asked the runner to hide.
	secrets []string
}

// print writes what is new in the wanted cancels, and describes those that are still under way.
func (k *keptOutput) print(out *terminal.Printer, wants func(state.Cancel) bool) (underWay []string, err error) {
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
			underWay = append(underWay, describeCancel(cancel))
			output = output[:bytes.LastIndexByte(output, '\n')+1]
		}
		if !cancel.IsOfThisJob() {
			continue
		}
		printAsText(out, k.hideSecrets(string(output)))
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

func describeCancel(cancel state.Cancel) string {
	if len(cancel.Runs) == 0 {
		return "the output of a cancelled step"
	}
	return "the cancel in " + cancel.Runs[0].Directory
}

// hideSecrets does what GitHub's runner would have done for an `::add-mask::` line, had it still been reading.
func (k *keptOutput) hideSecrets(output string) string {
	for line := range strings.Lines(output) {
		if value, isMask := strings.CutPrefix(strings.TrimSpace(line), "::add-mask::"); isMask {
			// The runner hides each word too. A value of several lines comes with its line ends escaped.
			unescaped := strings.NewReplacer("%0A", "\n", "%0D", "\n", "%25", "%").Replace(value)
			k.secrets = slices.Concat(k.secrets, strings.Fields(value), strings.Fields(unescaped))
		}
	}
	for _, secret := range k.secrets {
		output = strings.ReplaceAll(output, secret, "***")
	}
	return strings.ReplaceAll(output, "::add-mask::", "")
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
