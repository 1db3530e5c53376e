package board

import (
	"crypto/rand"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/longhaul/longhaul/task"
)

// Private guards a handler that is served at the root of a loopback address, and returns
// the URL to open. That holds a random token, which a browser trades for a cookie.
// A request that has neither is refused, as is one for another host name.
//
// Browsers send a cookie to every port of its host. So any other server that the
// person visits at that address learns the token.
func Private(h http.Handler, addr net.Addr) (guarded http.Handler, link string, err error) {
	if tcp, ok := addr.(*net.TCPAddr); !ok || !tcp.IP.IsLoopback() {
		return nil, "", task.Errorf(task.ErrInvalid, "%v is not a loopback address; use 127.0.0.1, and reach it from elsewhere through an SSH tunnel", addr)
	}
	ip, port, _ := net.SplitHostPort(addr.String()) // a TCP address has both
	p := private{next: h, token: rand.Text(), cookie: "longhaul_" + port, hosts: []string{ip, "localhost"}}
	return p, "http://" + addr.String() + "/?token=" + p.token, nil
}

type private struct {
	next          http.Handler
	token, cookie string
	hosts         []string
}

func (p private) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setHeaders(w.Header())
	cookie, err := r.Cookie(p.cookie)
	// The port may be a tunnel's. It is the name that a rebinding of DNS cannot fake.
	switch host := (&url.URL{Host: r.Host}).Hostname(); {
	case !slices.Contains(p.hosts, host):
		http.Error(w, "The board does not answer to this host name. Open the URL that it printed when it started.", http.StatusForbidden)
	case r.Method == http.MethodGet && p.isToken(r.URL.Query().Get("token")):
		http.SetCookie(w, &http.Cookie{Name: p.cookie, Value: p.token, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
		redirect(w, "/")
	case err != nil || !p.isToken(cookie.Value):
		http.Error(w, "The board needs its token. Open the URL that it printed when it started.", http.StatusUnauthorized)
	default:
		p.next.ServeHTTP(w, r)
	}
}

func (p private) isToken(s string) bool {
	return subtle.ConstantTimeCompare([]byte(s), []byte(p.token)) == 1
}
