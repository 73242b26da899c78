"""Streamlit pages and charts. Queries and statistics are the orchestrator's."""
