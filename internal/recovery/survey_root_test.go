//go:build root

package recovery

import (
	"os"
	"os/user"
	"strconv"
	"strings"
	"testing"
)

func TestRootDoesNotTakeAUsersProjectForItsOwn(t *testing.T) {
	s := newScene(t)
	s.write(s.dir+"/Pulumi.yaml", "name: shop\nbackend: {url: 'file://"+s.backend+"'}\n")
	s.checkpoint("dev", "updating")
	nobody, err := user.Lookup("nobody")
	s.must(err)
	uid, err := strconv.Atoi(nobody.Uid)
	s.must(err)
	s.must(os.Chown(s.dir, uid, -1))
	advice := s.advise(statusOf(), s.dir)
	if len(advice.Runs) > 0 || len(advice.Notes) != 1 || !strings.Contains(advice.Notes[0], "nobody") {
		t.Errorf("got %+v", advice)
	}

	s.expect(s.advise(statusOf(s.run("a", "ended", "prod")), s.dir), "dev none 1 []", refresh+dev)
	const noAccount = 1<<31 - 7
	s.must(os.Chown(s.dir, noAccount, -1))
	s.expect(s.advise(statusOf(), s.dir), "dev none 1 []", refresh+dev)
}
