package kill

import "github.com/reaperd/reaperd/pkg/scan/xnu"

var native = byToken{xnu.Host}
