package tool_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var (
	// toolName matches what code would compare with to ask which tool it has. A sentence that mentions one does not match.
	toolName    = regexp.MustCompile(`(?i)^(pulumi|sst|terraform|tofu|opentofu)(-[\w-]*)?$`)
	toolPackage = regexp.MustCompile(`/internal/tool/(pulumi|sst|terraform)$`)
)

func TestNoCodeOutsideThisFolderKnowsAToolByName(t *testing.T) {
	files, checked := token.NewFileSet(), 0
	check := func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path == "../../internal/tool" || entry.Name() == "testdata":
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(files, path, nil, 0)
		if err != nil {
			return err
		}
		checked++
		for node := range ast.Preorder(file) {
			if literal, isLiteral := node.(*ast.BasicLit); isLiteral && literal.Kind == token.STRING {
				if text, _ := strconv.Unquote(literal.Value); toolName.MatchString(text) || toolPackage.MatchString(text) {
					t.Errorf("%s names the tool %s; ask tool.Tool, or put the fact in a pack", files.Position(literal.Pos()), literal.Value)
				}
			}
		}
		return nil
	}
	for _, folder := range []string{"../../cmd/reaperd", "../../internal", "../../pkg"} {
		if err := filepath.WalkDir(folder, check); err != nil {
			t.Fatal(err)
		}
	}
	if checked < 100 {
		t.Errorf("only %d files were found", checked)
	}
}
