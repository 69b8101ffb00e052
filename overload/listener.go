package overload

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/adaptive"
)

const (
	// handshake is the weight of a connection that may need one. Any other weighs 1.
	handshake = 20
	// connectionSlack is how long a connection may wait while others are refused.
	// To wait costs little, and its request may be a Critical one.
	connectionSlack = 500 * time.Millisecond
	// stormFor is how long connections must keep coming to be a storm, and not a burst.
	stormFor = 150 * time.Millisecond
	// maxReady stops accepting ahead of a server that does not, as one with a limit on connections.
	maxReady = 256
	// hangUpEvery is how often a waiting connection is looked at for a client that left.
	hangUpEvery = 50 * time.Millisecond
)

// A connectionGate lets new connections in while its cpuGate is engaged, under that one's lock.
type connectionGate struct {
	queue         adaptive.Queue
	route         adaptive.Route // all connections are one flow
	weight        int            // of those that wait
	batch, credit int
	// Connections have kept coming from the first of these times to the second.
	comingSince, comingAt time.Duration
}

// serve lets in a batch after a probe. In a storm, while calls wait for a busy CPU,
// that is one handshake in each time slice. Otherwise it is as many as keep the delay short.
func (g *connectionGate) serve(now, delay, late time.Duration, procs int, calls *adaptive.Queue) int {
	calls.EndPause(now)
	coming := now-g.comingAt < delay+stormFor/3
	// A call that queues keeps its connection from the next, whose client then opens
	// another. So the calls must be shed before the handshakes take all the CPU.
	backlog := time.Duration(g.queue.Len()+calls.Len())*calls.Gap() + time.Duration(g.weight/handshake/procs)*time.Millisecond
	if coming && now-g.comingSince > stormFor && backlog > time.Second && holdsConnections(calls) &&
		g.weight > handshake/2*g.queue.Len() {
		calls.Shed(now, backlog, "new connections wait for the CPU, a second's work, and more keep coming")
	}
	if !coming && !calls.Shedding() {
		late *= 4 // a burst, which is best got through
	}
	switch {
	case calls.Len() > 0 && delay > probeEvery/2 && (coming || calls.Shedding()):
		g.batch = 0
	case delay > late:
		g.batch /= 2
	default:
		g.batch = min(g.batch+handshake*procs, g.weight)
	}
	g.credit = min(g.credit, 0) + max(g.batch, int(time.Duration(handshake*procs)*delay/probeEvery))
	taken := g.queue.Serve(now, g.credit)
	g.credit -= taken
	return taken
}

// holdsConnections reports whether enough calls wait for it to matter that each keeps a connection.
func holdsConnections(calls *adaptive.Queue) bool {
	return calls.Len() >= 20 && time.Duration(calls.Len())*calls.Gap() > 6*probeEvery
}

// Listener wraps l so that, while the CPU is overloaded, a flood of new connections
// and their TLS handshakes cannot starve the established ones. Put TLS on top of it.
// While the CPU has room, connections pass through at once and unchanged.
func (s *Shedder) Listener(l net.Listener) net.Listener {
	life, end := context.WithCancel(context.Background())
	return &listener{Listener: l, cpu: s.cpu, life: life, end: end, admitted: make(chan accepted)}
}

// A listener accepts ahead of its server. If it left connections in the kernel,
// they would come out oldest first, each to a client that had already left.
type listener struct {
	net.Listener
	cpu      *cpuGate
	life     context.Context // ends at Close
	end      context.CancelFunc
	start    sync.Once
	admitted chan accepted
	ready    atomic.Int64 // connections that were held, and now wait for Accept
}

type accepted struct {
	conn net.Conn
	err  error
}

func (l *listener) Accept() (net.Conn, error) {
	l.start.Do(func() { go l.run() })
	select {
	case a := <-l.admitted:
		return a.conn, a.err
	case <-l.life.Done():
		return nil, &net.OpError{Op: "accept", Net: l.Addr().Network(), Addr: l.Addr(), Err: net.ErrClosed}
	}
}

func (l *listener) Close() error {
	l.end()
	return l.Listener.Close()
}

func (l *listener) run() {
	for l.life.Err() == nil {
		conn, err := l.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			l.end()
		case err == nil && l.ready.Load() < maxReady && l.cpu.engages():
			go l.hold(conn)
		default:
			l.handOn(accepted{conn, err})
		}
	}
}

func (l *listener) handOn(a accepted) {
	select {
	case l.admitted <- a:
	case <-l.life.Done():
		if a.err == nil {
			a.conn.Close()
		}
	}
}

func (l *listener) hold(conn net.Conn) {
	ctx, hungUp := context.WithCancel(l.life)
	defer hungUp()
	weight := 1
	if mayShakeHands(conn) {
		weight = handshake
		watchForHangUp(ctx, conn, hungUp)
	}
	if l.cpu.admitConnection(ctx, weight) == nil {
		l.ready.Add(1)
		defer l.ready.Add(-1)
		l.handOn(accepted{conn: conn})
	} else {
		conn.Close()
	}
}

func watchForHangUp(ctx context.Context, conn net.Conn, hungUp func()) {
	time.AfterFunc(hangUpEvery, func() {
		if ctx.Err() != nil {
			return
		}
		if hasHungUp(conn) {
			hungUp()
			return
		}
		watchForHangUp(ctx, conn, hungUp)
	})
}

func (g *cpuGate) engages() bool {
	now := g.queue.Timeline.Now()
	if int64(now) < g.due.Load() {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.engage(now)
}

func (g *cpuGate) admitConnection(ctx context.Context, weight int) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.engaged {
		return nil
	}
	arrived := g.queue.Timeline.Now()
	c := &g.connections
	if arrived-c.comingAt > stormFor {
		c.comingSince = arrived
	}
	c.comingAt, c.weight = arrived, c.weight+weight
	err := c.queue.Wait(adaptive.Call{Ctx: ctx, Route: &c.route, Until: admit.Forever, Weight: weight}, arrived)
	if c.weight -= weight; err != nil && holdsConnections(&g.queue) {
		now := g.queue.Timeline.Now()
		g.queue.Lost(now, now-arrived)
	}
	return err
}
