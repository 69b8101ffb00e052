// Package soak is one long test. It sends real HTTP, gRPC and tRPC traffic and
// direct calls through two Guards, while dependencies fail, hang and panic, callers
// give up, and operators change the rules and watch. Then it heals everything,
// and checks that nothing was miscounted, left taken or leaked.
//
//	go -C e2e test -race -v -timeout 0 ./soak -soak 10m
//
// The seed fixes the choices of trouble, but not how goroutines interleave.
package soak
