package text

import "regexp"

var (
	// The first alternative has a port where the third has a password, and its @ is in a parameter.
	userinfo = regexp.MustCompile(`(postgres(?:ql)?://[^\s:@/]*:\d+/[^\s@?]*\?\w+=\S*)|(https?://)[^/\s]*@|(postgres(?:ql)?://)[^\s:@/]*:.*@|(://)[^/\s:@]*:[^/\s]*@`)
	setting  = regexp.MustCompile(`(?i)(password\s*=\s*)('(\\.|[^'\\])*'|[^\s&]+)`)
)

// Redact removes passwords and tokens from the URLs and connection strings in s.
func Redact(s string) string {
	s = userinfo.ReplaceAllStringFunc(s, func(url string) string {
		parts := userinfo.FindStringSubmatch(url)
		if parts[1] != "" {
			return url
		}
		return parts[2] + parts[3] + parts[4] + "***@"
	})
	return setting.ReplaceAllString(s, "${1}***")
}
