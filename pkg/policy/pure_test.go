package policy

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	impureImport = regexp.MustCompile(`^"(os(/.*)?|syscall|io/ioutil|golang.org/x/sys/.*)"$`)
	impureName   = regexp.MustCompile(`^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)|filepath\.(Abs|EvalSymlinks|Glob|Walk|WalkDir))$`)
)

// A verdict must follow from what the judge is handed, or no test could play a host to it.
func TestTheJudgeHasNoFilesClockOrGoroutines(t *testing.T) {
	positions := token.NewFileSet()
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if isImpure(node) {
				t.Errorf("%s: the judge must have this handed in", positions.Position(node.Pos()))
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func isImpure(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.GoStmt:
		return true
	case *ast.ImportSpec:
		return impureImport.MatchString(node.Path.Value)
	case *ast.SelectorExpr:
		return impureName.MatchString(types.ExprString(node))
	}
	return false
}
