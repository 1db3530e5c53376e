package text

import "regexp"

var (
	userinfo = regexp.MustCompile(`(https?://)[^/\s]*@|(postgres(?:ql)?://)[^\s:@/]*:.*@|(://)[^/\s:@]*:[^/\s]*@`)
	setting  = regexp.MustCompile(`(?i)(password\s*=\s*)('(\\.|[^'\\])*'|[^\s&]+)`)
)

// Redact removes passwords and tokens from the URLs and connection strings in s.
func Redact(s string) string {
	return setting.ReplaceAllString(userinfo.ReplaceAllString(s, "${1}${2}${3}***@"), "${1}***")
}
