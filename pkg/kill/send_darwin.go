package kill

import "github.com/reaperd/reaperd/pkg/scan/xnu"

var native = byToken{xnu.Host}

// Method names the way signals are sent, and says whether it rules out a reused pid altogether.
func Method() (name string, atomic bool) {
	if native.hasTokens() {
		return "audit token", true
	}
	return "start time check", false
}
