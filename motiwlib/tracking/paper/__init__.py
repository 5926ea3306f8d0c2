"""The paper's tracker."""
