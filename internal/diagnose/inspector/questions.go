package inspector

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/reaperd/reaperd/internal/report"
)

//go:embed questions/*.js
var questionFiles embed.FS

const (
	stackSamples   = 9
	betweenSamples = 50 * time.Millisecond
)

// askWhereStuck samples the program's stack, and then has it explain itself.
func askWhereStuck(ctx context.Context, s *session) (report.Inspection, error) {
	var found report.Inspection
	stacks := make([]json.RawMessage, stackSamples)
	for i := range stacks {
		if err := ask(ctx, s, "./stack.js", nil, &stacks[i]); err != nil {
			return found, err
		}
		time.Sleep(betweenSamples)
	}
	err := ask(ctx, s, "./stuck.js", stacks, &found)
	return found, err
}

// ask calls the function that one of the question files exports, inside the program.
func ask[Answer any](ctx context.Context, s *session, question string, stacks []json.RawMessage, answer *Answer) error {
	files, err := bundle()
	if err != nil {
		return err
	}
	argument, err := json.Marshal(stacks)
	if err != nil {
		return err
	}
	call := fmt.Sprintf(`(() => {
		const files = %s;
		const loader = {};
		files["./load.js"](loader);
		return loader.exports(files, require, %q, %s);
	})()`, files, question, argument)
	value, err := s.evaluate(ctx, evaluation{Expression: call, ReturnByValue: true, WithRequire: true})
	if err != nil {
		return err
	}
	if json.Unmarshal(value, answer) != nil {
		return errUnreadableAnswer
	}
	return nil
}

// bundle returns a JavaScript object that has a function for each file, as load.js expects.
func bundle() (string, error) {
	names, err := fs.Glob(questionFiles, "questions/*.js")
	if err != nil {
		return "", err
	}
	var object strings.Builder
	for _, name := range names {
		source, err := questionFiles.ReadFile(name)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&object, "%q: (module, require) => {\n%s},\n", "./"+path.Base(name), source)
	}
	return "{" + object.String() + "}", nil
}
